"""Churn from app activity: train in April, predict in June, and let no later event leak in."""

import datetime as dt

from app_log import churn_after, events
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from seqpress import SequenceAutoencoder, evaluate


def table(day):
    """The vectors see the time before `day` alone, and the labels the time after it."""
    rows = model.transform(events, as_of=day).join(churn_after(day), "user")
    return rows.drop("user", "churned").to_numpy(), rows["churned"].to_numpy()


april = dt.datetime(2024, 4, 15)
june = dt.datetime(2024, 6, 1)
model = SequenceAutoencoder(id="user", time="at", dim=64, max_steps=200).fit(events, as_of=april)
print(evaluate(model, events, churn_after(april), as_of=april))

classifier = LogisticRegression(C=0.01).fit(*table(april))
features, churned = table(june)
june_auc = roc_auc_score(churned, classifier.decision_function(features))
print(f"Trained in April, the classifier has an AUC of {june_auc:.3f} in June.")
