import pickle
from collections import Counter

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toys import TOY, toy_arrays

import unseen
from unseen.encoders.graph import GraphEncoder


def test_it_is_the_model_that_train_gives(model, frame, small):
    fitted = unseen.Classifier(**small).fit(frame[["scan"]], frame.finding, domains=frame.ward)
    expected = model.probabilities(frame.scan)
    np.testing.assert_allclose(fitted.predict_proba(frame.scan), expected, atol=1e-5)
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.predict(frame.scan).tolist() == model.predict(frame.scan)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(frame.scan)


@pytest.mark.parametrize("classes", [[10, 2], [True, False], [1.0, 0.0], ["a", "A"], [" b", "a_"]])
def test_labels_keep_their_type_and_their_columns(small, classes):
    images, names, _ = toy_arrays(classes=2)
    labels = np.where(np.array(names) == "c0", *classes)
    fitted = unseen.Classifier(**small).fit(images, labels)
    predicted = fitted.predict(images)
    assert predicted.dtype == labels.dtype and np.mean(predicted == labels) > 0.8
    assert (fitted.classes_[fitted.predict_proba(images).argmax(1)] == predicted).all()


def test_folds_and_searches_compute_each_images_features_once(small, monkeypatch):
    images, labels, sites = toy_arrays(seed=19)
    passed, encode = Counter(), GraphEncoder.encode

    def counted(self, pixels):
        passed.update(image.tobytes() for image in pixels)
        return encode(self, pixels)

    monkeypatch.setattr(GraphEncoder, "encode", counted)
    estimator, folds = unseen.Classifier("lda", seed=None, **small), LeaveOneGroupOut()
    scores = cross_val_score(
        estimator, images, labels, groups=sites, cv=folds, params={"domains": sites}
    )
    grid = {"settings": [{"lda.shrinkage": 0.1}, {"lda.shrinkage": 0.9}]}
    search = GridSearchCV(estimator, grid, cv=folds, error_score="raise")
    search.fit(images, labels, groups=sites, domains=sites)
    assert scores.mean() > 0.4 and search.best_estimator_.score(images, labels) > 0.8
    assert {passed[image.transpose(2, 0, 1).tobytes()] for image in images} == {1}


def test_a_pipeline_trains_a_network_on_grey_arrays():
    images, labels, sites = toy_arrays()
    network = unseen.Classifier("coral", preset="scratch", settings=TOY, steps=30)
    pipeline = make_pipeline(FunctionTransformer(lambda batch: batch[..., 0]), network)
    pipeline.fit(images, labels, classifier__domains=sites)
    assert pipeline.score(images, labels) > 0.9
    assert len(pipeline.predict(images[:3])) == 3  # not one image of three colours


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (np.zeros((4, 64)), [0, 1, 0, 1], "reshape"),
        (np.zeros((4, 8, 8)), [0, 1, 0], "4 images but 3"),
        (np.zeros((4, 8, 8)), ["a", "b", None, "a"], "missing"),
        (np.zeros((4, 8, 8)), [0.5, 1.2, 0.1, 3.3], "continuous"),
    ],
)
def test_bad_input_names_its_cause(small, images, labels, cause):
    with pytest.raises(ValueError, match=cause):
        unseen.Classifier(**small).fit(images, labels)
