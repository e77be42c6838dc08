"""The frozen records that cross module borders and are stored."""

from pytest_armeval.records.ablation import HALVES, Ablation, Section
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
    Spend,
    Tool,
    ToolCall,
    Usage,
    Wire,
    total,
)
from pytest_armeval.records.codec import digest, dumps, from_fields, loads, map_text
from pytest_armeval.records.rules import Evidence, Matcher, MatcherKind, Rule, RuleOutcome
from pytest_armeval.records.runs import Ending, Plan, Run, Schedule, Undelivered
from pytest_armeval.records.tasks import Start, Task, Variant
from pytest_armeval.records.trials import (
    Action,
    ActionKind,
    Answer,
    Block,
    Details,
    Judgement,
    Status,
    Trial,
    TrialKey,
    Turn,
    recorded,
)
