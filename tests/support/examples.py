"""The worked examples. Rows are the truth, and columns the prediction."""

FRUITS = ["apple", "lemon", "grape", "melon", "orange"]
FIVE_FRUITS = [
    [90, 20, 30, 10, 30],
    [2, 170, 1, 4, 3],
    [1, 3, 173, 2, 1],
    [4, 2, 4, 167, 3],
    [3, 1, 3, 2, 171],
]


def pairs(truths, predictions, **fields):
    truths, predictions = (x.split() if isinstance(x, str) else x for x in (truths, predictions))
    return [
        {"label": t, "prediction": p, **fields} for t, p in zip(truths, predictions, strict=True)
    ]


def from_matrix(classes, matrix, **fields):
    return [
        {"label": truth, "prediction": prediction, **fields}
        for truth, row in zip(classes, matrix, strict=True)
        for prediction, count in zip(classes, row, strict=True)
        for _ in range(count)
    ]


def five_fruits(**fields):
    return from_matrix(FRUITS, FIVE_FRUITS, **{"model": "fruit", **fields})


# By model: its events, its accuracy, and some (class, metric, value).
WORKED = {
    "digits": (
        pairs("1 2 3 4 1 2 3 1 2 1", "1 2 3 4 1 2 1 3 1 3", model="digits"),
        6 / 10,
        [("1", "precision", 0.5), ("1", "recall", 0.5), ("3", "drift_ratio", 3 / 2)],
    ),
    "skewed": (
        from_matrix(["apple", "other"], [[90, 90], [10, 10000]], model="skewed"),
        10090 / 10190,
        [("apple", "precision", 0.9), ("apple", "recall", 0.5), ("apple", "f1", 180 / 280)],
    ),
    "balanced": (
        from_matrix(["apple", "other"], [[90, 90], [10, 170]], model="balanced"),
        260 / 360,
        [("other", "precision", 170 / 260), ("apple", "recall", 0.5)],
    ),
    "fruit": (
        five_fruits(),
        771 / 900,
        [
            ("apple", "recall", 0.5),
            ("apple", "precision", 0.9),
            ("apple", "drift_ratio", 100 / 180),
        ],
    ),
}
