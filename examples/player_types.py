"""Player types from hero picks, without labels.

Usage: python examples/player_types.py [PICTURE]
"""

import sys

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from seqpress import SequenceAutoencoder, plot_vectors, similar

# Made-up players: each has a role, and mostly picks from that role's twelve heroes.
rng = np.random.default_rng(0)
ROLES = np.array(["tank", "healer", "sniper", "scout"])
role = rng.integers(4, size=600)
player = np.repeat(np.arange(600), rng.integers(20, 60, 600))
pool = np.where(rng.random(len(player)) < 0.8, role[player], rng.integers(4, size=len(player)))
picks = pl.DataFrame({"player": player, "hero_id": 12 * pool + rng.integers(12, size=len(player))})

# Without a time column, the rows are taken in their order.
vectors = SequenceAutoencoder(id="player", dim=64, max_steps=200).fit_transform(picks)
types = KMeans(4, n_init=5, random_state=0).fit_predict(vectors.drop("player").to_numpy())
agreement = adjusted_rand_score(role, types)
print(f"Four clusters agree with the hidden roles to {agreement:.2f} (adjusted Rand index).")
print(f"Most like player 0, a {ROLES[role[0]]}:", ROLES[role[similar(vectors, 0, 5)["player"]]])

figure = Figure(layout="constrained")
plot_vectors(vectors, dict(enumerate(ROLES[role].tolist())), figure.subplots())
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "player_types.png")
