"""`keras.ops` on symbolic tensors, with Keras's names and arguments. Layers and plug-ins are written in these."""

# ruff: noqa: F403
from litesmith.importers.keras.ops.activations import *
from litesmith.importers.keras.ops.arrays import *
from litesmith.importers.keras.ops.elementwise import *
from litesmith.importers.keras.ops.image import *
from litesmith.importers.keras.ops.indexing import *
from litesmith.importers.keras.ops.linalg import *
from litesmith.importers.keras.ops.losses import *
from litesmith.importers.keras.ops.numbers import *
from litesmith.importers.keras.ops.patches import *
from litesmith.importers.keras.ops.pixels import *
from litesmith.importers.keras.ops.products import *
from litesmith.importers.keras.ops.reductions import *
from litesmith.importers.keras.ops.shaping import *
from litesmith.importers.keras.ops.signals import *
from litesmith.importers.keras.ops.statistics import *
from litesmith.importers.keras.ops.warping import *
from litesmith.importers.keras.ops.windows import *
