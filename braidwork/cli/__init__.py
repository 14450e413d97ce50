"""Commands and views. What they do lives in the layers below."""
