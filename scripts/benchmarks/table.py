"""The rows of the table: claims, watching, a team and landings."""

from scripts.benchmarks import claims, landings
from scripts.benchmarks.measuring import Row

ROWS: dict[str, Row] = {
    "claims-mcp": claims.over_mcp,
    "claims-zeromq": claims.over_zeromq,
    "claims-held": claims.with_many_held,
    "watch": claims.watch,
    "claims-list": claims.listing,
    "team": landings.team,
    "landing": landings.landing,
}
