"""The cost model that a pass's option names."""

from litesmith.passes.partition.costs import CostModel
from litesmith.passes.partition.measured import MeasuredCosts
from litesmith.passes.upstream.tac import UpstreamCosts


def cost_model(costs: CostModel | str) -> CostModel:
    """The costs in a file; for no file, upstream's."""
    if isinstance(costs, CostModel):
        return costs
    return MeasuredCosts(costs) if costs else UpstreamCosts()
