"""What a command line runs, by the shell's grammar. Nothing here runs one."""

from pytest_armeval.shell.commands import commands, unwrap
from pytest_armeval.shell.patterns import Pattern, ran
