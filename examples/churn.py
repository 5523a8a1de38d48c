"""Churn from several tables: train on monthly snapshots, score out of time, and run each night."""

import datetime as dt

import polars as pl
from app_log import MONTHS, snapshots, tables
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import seqpress

FEATURES = pl.selectors.starts_with("seq_")

# The model sees nothing from the first snapshot on, so no label's month can leak into it.
model = seqpress.SequenceAutoencoder("user", "at", dim=128, max_steps=300, verbose=False)
model.fit(tables, as_of=MONTHS[0])
rows = model.transform(tables, as_of=snapshots).join(snapshots, ["user", "as_of"])

# April and May train the classifier, and June scores it.
train = rows.filter(pl.col("as_of") < MONTHS[-1])
test = rows.filter(pl.col("as_of") == MONTHS[-1])
classifier = HistGradientBoostingClassifier(max_iter=50, max_depth=3, random_state=0)
classifier.fit(train.select(FEATURES), train["churned"])
june_auc = roc_auc_score(test["churned"], classifier.predict_proba(test.select(FEATURES))[:, 1])
print(f"Trained on April and May, the classifier has an AUC of {june_auc:.3f} in June.")
print(seqpress.importance(model, tables, classifier, as_of=snapshots))

# Keep the fingerprint with the classifier: another fit's columns would have the same names.
trained_on = seqpress.fingerprint(model)


def nightly_run(model, tables, day):
    """Each recently active user's risk, with its main reason."""
    if seqpress.fingerprint(model) != trained_on:
        raise RuntimeError("The classifier was trained on the vectors of another model.")
    problems = seqpress.drift(model, tables, as_of=day).filter("drifted")
    if len(problems):
        raise RuntimeError(problems.select("column", "reason", "action").rows())
    recent = tables["events"].filter(pl.col("at").is_between(day - dt.timedelta(days=30), day))
    cutoffs = recent.select(pl.col("user").unique(), as_of=day)
    reasons = seqpress.explain(model, tables, classifier, top=1, as_of=cutoffs)
    return reasons.select("user", "reason", risk="prediction").sort("risk", descending=True)


risks = nightly_run(model, tables, dt.date(2024, 7, 1))
with pl.Config(fmt_str_lengths=80):
    print(risks.head())
