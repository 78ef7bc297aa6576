"""The commands that fill a table over seeds: `ablate` compares components or policies, and `sweep` any settings."""

from reid.commands.ablate import ablate
from reid.commands.sweep import sweep
from reid.report.ablation_table import AblationRow

__all__ = ["AblationRow", "ablate", "sweep"]
