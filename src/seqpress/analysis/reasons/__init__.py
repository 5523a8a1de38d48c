"""Why a prediction is what it is: undo what is unusual in a history, and predict again."""
