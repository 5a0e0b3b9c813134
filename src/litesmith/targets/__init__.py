"""Facts only: what a runtime or a device supports, operators' versions, and costs."""

from litesmith.targets.files import find_target
from litesmith.targets.target import Kernel, Target

__all__ = ["Kernel", "Target", "find_target"]
