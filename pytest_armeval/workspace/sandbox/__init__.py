"""What confines the commands of a trial."""

from pytest_armeval.workspace.sandbox.backend import Folders, Job, Sandbox
from pytest_armeval.workspace.sandbox.choose import choose_sandbox
from pytest_armeval.workspace.sandbox.process import OUTPUT_LIMIT, Result
