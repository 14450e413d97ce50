"""From a goal or a plan to a report: planner, scheduler, host and journal."""
