"""`braidwork review`, and its views: a terminal's, a pull request's and a browser's."""
