"""The tasks, by name."""

from harness.tasks.base import Task
from harness.tasks.ranking.task import RankingTask
from harness.tasks.rating.task import RatingTask

TASKS: dict[str, Task] = {RankingTask.name: RankingTask(), RatingTask.name: RatingTask()}


def files_outside_key(task: Task) -> tuple[str, ...]:
    """No trial of this task runs them. What splits the data counts through the arrays that it gives."""
    others = [f"tasks/{name}/" for name in TASKS if name != task.name]
    return *others, f"tasks/{task.name}/preparation.py", f"tasks/{task.name}/layout.py", "tasks/layout.py"
