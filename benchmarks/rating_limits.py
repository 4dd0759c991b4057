"""How far each fold's ratings can be predicted at all: `python -m benchmarks.rating_limits`.

Trees that never see a pixel predict each mean rating from the true diameter and the same readers' other
ratings. Those carry the readers' own leanings, which no network can know, so this is a generous yardstick.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from benchmarks.command import DATA
from dsb.evaluation.attributes import select_nodules
from dsb.networks.outputs import RATINGS
from dsb.storage.tables import read_table

COLUMNS = ("diameter_mm", "calcification", "subtlety", "margin", *RATINGS)
SCORED = ("malignancy", "lobulation", "spiculation")


def main():
    table = read_table(DATA / "nodules" / "nodules.csv", ("fold", "readers", *COLUMNS))
    table = select_nodules(table, least_readers=3)
    folds, truth = table.numbers("fold"), {name: table.numbers(name) for name in COLUMNS}
    guess = {
        name: cross_val_predict(
            ExtraTreesRegressor(300, min_samples_leaf=3, random_state=0),
            np.column_stack([values for other, values in truth.items() if other != name]),
            truth[name],
            groups=folds,
            cv=LeaveOneGroupOut(),
        )
        for name in SCORED
    }
    print("| Fold | n | AUC of the diameter | AUC of the trees |", *(f"Error, {name} |" for name in SCORED))
    print("|---" * 7 + "|")
    for fold in np.unique(folds):
        own = folds == fold
        decided = own & (truth["malignancy"] != 3)
        scores = truth["diameter_mm"], guess["malignancy"]
        areas = [roc_auc_score(truth["malignancy"][decided] > 3, score[decided]) for score in scores]
        errors = [np.abs(guess[name] - truth[name])[own].mean() for name in SCORED]
        print(f"| {fold:.0f} | {own.sum()} |", *(f"{figure:.3f} |" for figure in areas + errors))


if __name__ == "__main__":
    main()
