"""The frozen records that cross module borders and are stored."""

from pytest_armeval.records.arms import (
    Arm,
    Bridge,
    Edit,
    File,
    Part,
    Patch,
    Revision,
    SetGuidance,
    Skill,
)
from pytest_armeval.records.calls import (
    Call,
    Endpoint,
    GatewayPass,
    Message,
    Reply,
    Tool,
    ToolCall,
    Usage,
)
from pytest_armeval.records.runs import Ending, Plan, Run, Schedule, Undelivered
from pytest_armeval.records.tasks import Start, Task, Variant
from pytest_armeval.records.trials import Answer, Details, Judgement, Status, Trial, TrialKey, Turn

__all__ = [
    "Answer",
    "Arm",
    "Bridge",
    "Call",
    "Details",
    "Edit",
    "Ending",
    "Endpoint",
    "File",
    "GatewayPass",
    "Judgement",
    "Message",
    "Part",
    "Patch",
    "Plan",
    "Reply",
    "Revision",
    "Run",
    "Schedule",
    "SetGuidance",
    "Skill",
    "Start",
    "Status",
    "Task",
    "Tool",
    "ToolCall",
    "Trial",
    "TrialKey",
    "Turn",
    "Undelivered",
    "Usage",
    "Variant",
]
