"""One small data set, laid out as each labelling tool and host lays it out."""

import json
import unicodedata

import cv2
from drawings import LABELS, scene, voc_xml

SIZE = (160, 120)
SPLITS = {"train": ["a.1", "b é", "c"], "val": ["d", "e"]}
STEMS = [stem for stems in SPLITS.values() for stem in stems]
SCENES = {stem: scene(*SIZE, LABELS[index % 2 :], index) for index, stem in enumerate(STEMS)}
NAMES = "\n".join(LABELS)


def picture(stem):
    return cv2.imencode(".jpg", SCENES[stem][0])[1].tobytes()


def voc(stem):
    return voc_xml(SCENES[stem][1])


def yolo(stem, polygon=False):
    rows = (
        (label, (a, b, c, b, c, d, a, d) if polygon else ((a + c) / 2, (b + d) / 2, c - a, d - b))
        for label, (a, b, c, d) in SCENES[stem][1]
    )
    return "".join(
        f"{LABELS.index(label)} {' '.join(str(value / SIZE[i % 2]) for i, value in enumerate(values))}\n"
        for label, values in rows
    )


def coco(stems, name="{}.jpg".format):
    boxes = [
        {"image_id": index, "category_id": 1 + LABELS.index(label), "bbox": [a, b, c - a, d - b], "iscrowd": 0}
        for index, stem in enumerate(stems)
        for label, (a, b, c, d) in SCENES[stem][1]
    ]
    images = [{"id": index, "file_name": name(stem)} for index, stem in enumerate(stems)]
    categories = [{"id": index, "name": name} for index, name in enumerate(("Masks-of-ours", *LABELS))]
    return json.dumps({"images": images, "categories": categories, "annotations": boxes})


def createml(stem):
    boxes = [
        {"label": label, "coordinates": {"x": (a + c) / 2, "y": (b + d) / 2, "width": c - a, "height": d - b}}
        for label, (a, b, c, d) in SCENES[stem][1]
    ]
    return json.dumps([{"image": f"{stem}.jpg", "annotations": boxes}])


def cvat(stems):
    images = "".join(
        f'<image name="{stem}.jpg" width="160" height="120"><tag label="indoors"/>\n'
        + "".join(
            f'<box label="{n}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>\n' for n, (a, b, c, d) in SCENES[stem][1]
        )
        + "</image>"
        for stem in stems
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>{images}</annotations>'


def table(stems, between=",", tail="", top=""):
    rows = [["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"]]
    rows += [
        [f"{stem}.jpg", *map(str, SIZE), label, *(f"{value}{tail}" for value in box)]
        for stem in stems
        for label, box in SCENES[stem][1]
    ]
    return top + "".join(between.join(row) + "\n" for row in rows) + between * 7


def each(pattern, make, train="train", val="val"):
    """A file for each image."""
    names = {"train": train, "val": val}
    return {pattern.format(split=names[split], stem=stem): make(stem) for split in SPLITS for stem in SPLITS[split]}


def both(pattern, make, train="train", val="val"):
    """A file for each split."""
    return {pattern.format(split=train): make(SPLITS["train"]), pattern.format(split=val): make(SPLITS["val"])}


def listing(pattern):
    return lambda stems: "".join(pattern.format(stem) + "\n" for stem in stems)


IN_SPLITS, ROBOFLOW = each("{split}/{stem}.jpg", picture), {"README.roboflow.txt": "5 images", "README.dataset.txt": ""}
LAYOUTS = {
    "labelimg voc": IN_SPLITS | each("{split}/{stem}.xml", voc),
    "labelimg yolo": IN_SPLITS | each("{split}/{stem}.txt", yolo) | both("{split}/classes.txt", lambda _: NAMES),
    "labelimg createml": IN_SPLITS | each("{split}/{stem}.json", createml),
    "cvat for images": each("images/{split}/{stem}.jpg", picture, "Train", "Validation")
    | {"annotations.xml": cvat(STEMS)},
    "cvat voc": each("JPEGImages/{stem}.jpg", picture)
    | each("Annotations/{stem}.xml", voc)
    | both("ImageSets/Main/{split}.txt", listing("{}"))
    | {"labelmap.txt": "mask:0,0,0::", "ImageSets/Main/trainval.txt": listing("{}")(STEMS)},
    "cvat yolo": each("obj_{split}_data/{stem}.jpg", picture, "Train", "Validation")
    | each("obj_{split}_data/{stem}.txt", yolo, "Train", "Validation")
    | {"obj.names": NAMES, "obj.data": "classes = 3\nnames = data/obj.names"},
    "cvat coco": each("images/{split}/{stem}.jpg", picture) | both("annotations/instances_{split}.json", coco),
    "roboflow yolo": each("{split}/images/{stem}.jpg", picture, val="valid")
    | each("{split}/labels/{stem}.txt", lambda stem: yolo(stem, polygon=True), val="valid")
    | {"data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: {list(LABELS)}"}
    | ROBOFLOW,
    "roboflow darknet": IN_SPLITS | each("{split}/{stem}.txt", yolo) | both("{split}/_darknet.labels", lambda _: NAMES),
    "roboflow coco": IN_SPLITS | both("{split}/_annotations.coco.json", coco) | ROBOFLOW,
    "roboflow csv": IN_SPLITS | both("{split}/_annotations.csv", table) | ROBOFLOW,
    "darknet": each("data/obj/{stem}.jpg", picture)
    | each("data/obj/{stem}.txt", yolo)
    | both("data/{split}.txt", listing(r"C:\darknet\data\obj\{}.jpg"), val="test")
    | {"data/masks.names": NAMES, "data/masks.data": "train = data/train.txt\nvalid = data/test.txt"},
    "data.yaml with its own folders": each("images/{split}/{stem}.jpg", picture, "monday", "friday")
    | each("labels/{split}/{stem}.txt", yolo, "monday", "friday")
    | {"data.yaml": f"path: /gone\ntrain: [images/monday]\nval: images/friday\nnames: {dict(enumerate(LABELS))}"},
    "kaggle": each("archive/{split}_images/{stem}.JPG", picture) | each("archive/{split}_annotations/{stem}.xml", voc),
    "inside a folder named like a split": each("training_data/{split}/{stem}.jpg", picture)
    | each("training_data/{split}/{stem}.xml", voc),
    "split by catalogue": each("images/{stem}.jpg", picture) | both("{split}_labels.csv", table),
    "a yaml with a path": each("set/images/{split}/{stem}.jpg", picture, "one", "two")
    | each("set/labels/{split}/{stem}.txt", yolo, "one", "two")
    | {"masks.yaml": f"path: set\ntrain: images/one\nval: images/two\nnames: {list(LABELS)}"},
    "among other programs' files": IN_SPLITS
    | each("{split}/{stem}.txt", yolo)
    | {"classes.txt": NAMES, "cache.data": b"\xff", "ci.yaml": b"\t{", "test.txt": b"caf\xe9"}
    | {"uploads.json": '[{"image": "a.jpg"}]'},
    "a european spreadsheet": IN_SPLITS | {"labels.csv": table(STEMS, ";", ",0", "Door 3;;\n\n")},
    "names from macos and windows": IN_SPLITS
    | both("{split}/a.json", lambda stems: coco(stems, lambda s: unicodedata.normalize("NFD", rf"D:\x\{s}.JPG"))),
}


def write(root, files, windows=False):
    for name, content in files.items():
        if isinstance(content, str):
            content = ("\ufeff" + content.replace("\n", "\r\n") + "\r\n\r\n" if windows else content).encode()
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root
