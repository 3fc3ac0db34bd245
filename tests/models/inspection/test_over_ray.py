import insulab


def test_ray_gives_the_same_tables(classifier_bundle, flight, paint, tmp_path):
    folder = flight(**{f"{n}": paint({n / 10: "red"}) for n in range(1, 6)})
    (folder / "3.png").write_bytes(b"broken")
    options = {"classifier": classifier_bundle, "precision": "float32", "most_blur": 1}
    insulab.inspect(folder, tmp_path / "here", **options)
    assert insulab.inspect(folder, tmp_path / "ray", workers=1, **options)["inspected"] == 5
    for name in ("photos.csv", "findings.csv", "annotated/5.jpg"):
        assert (tmp_path / "ray" / name).read_bytes() == (tmp_path / "here" / name).read_bytes()
