"""The operators of a view's plan. Each gives SQL for its rows, and for how they changed."""
