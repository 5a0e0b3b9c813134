"""GraphDefs and SavedModels, to functions of tf ops with no calls left and control flow in region form."""

from litesmith.importers.tensorflow.graphdef import import_graphdef, import_text_graphdef
from litesmith.importers.tensorflow.saved_model import import_saved_model

__all__ = ["import_graphdef", "import_saved_model", "import_text_graphdef"]
