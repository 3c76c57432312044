import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

import lightning_plants as lp
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES, draw_scene


def test_boxes_masks_and_classes_agree():
    scenes = [draw_scene(seed) for seed in range(100)]
    assert 2 < sum(len(scene.labels) == 0 for scene in scenes) < 20
    for scene in scenes:
        assert (scene.semantic > 0).tolist() == (scene.instances > 0).tolist()
        for index, (x1, y1, x2, y2) in enumerate(scene.boxes.astype(int)):
            mask = scene.instances == index + 1
            assert mask[y1:y2, x1:x2].sum() == mask.sum() > 20
            assert (scene.semantic[mask] == scene.labels[index] + 1).all()
    assert draw_scene(3).image == scenes[3].image != scenes[4].image
    assert set(draw_scene(0, species=2).labels) == {2}


def test_a_plants_colour_does_not_give_away_its_species():
    colours, labels = [], []
    for scene in map(draw_scene, range(250)):
        for index, label in enumerate(scene.labels):
            pixels = np.asarray(scene.image)[scene.instances == index + 1]
            colours.append(np.median(pixels, 0))
            labels.append(label)
    forest = RandomForestClassifier(30, random_state=0)
    assert cross_val_score(forest, colours, labels, cv=3).mean() < 0.5  # chance is a third


def test_the_sample_folder_holds_the_generators_truth():
    dataset = lp.read_dataset(sample_folder(32))
    assert dataset.class_names == list(CLASS_NAMES) and not dataset.warnings
    assert len({sample.path.read_bytes() for sample in dataset.samples}) == 32 + 120 + 120
    np.testing.assert_allclose(dataset.subset("val")[5].boxes, draw_scene((1, 5)).boxes, atol=0.01)
