"""The `data` and `extractor` sections of a configuration."""

from ml_collections import ConfigDict


def data_config() -> ConfigDict:
    """Where the faces come from."""
    return ConfigDict(
        {
            "source": "folder",  # a module of nfr_jax.data.sources
            "path": "",  # an embeddings file, or the source's folder or archive
            "labels": "",  # a label table
            "per_subject": 10,  # images kept a person; 0 keeps all
            "subjects": 0,  # people kept; 0 keeps all
            "attributes": (),  # attributes studied; empty studies all
            "note": "",  # printed in the report
            # Color FERET. The paper names neither its age classes nor its race classes.
            "poses": (),  # poses kept, such as ("fa", "fb"); empty keeps all
            "age_edges": (30, 40, 50),  # the age at which each class but the first starts
            "race_classes": (  # class=race+race; any other race is unknown
                "white=White",
                "asian=Asian+Asian-Southern",
                "black=Black-or-African-American",
                "other=Asian-Middle-Eastern+Hispanic+Native-American+Pacific-Islander+Other",
            ),
            # LFW
            "url": "https://ndownloader.figshare.com/files/5976018",
            "sha256": "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
            "male_names": "",  # a file with the name of an image or a person on each line
            "female_names": "",
        }
    )


def extractor_config() -> ConfigDict:
    """How an image becomes an embedding."""
    return ConfigDict(
        {
            "weights": "",  # a folder with dlib's two files, or an .onnx file; empty downloads
            "landmarks": "",  # dlib's 5-point file or its folder, if not beside the weights
            "url": "https://github.com/davisking/dlib-models/raw/master",  # dlib's .dat.bz2 files
            "workers": 0,  # processes; 0 is one a core
            # The rest is for ONNX models. The defaults suit ArcFace.
            "size": 0,  # the input's side in pixels; 0 asks the model
            "layout": "auto",  # nchw or nhwc; auto asks the model
            "channels": "rgb",  # or bgr
            "normalisation": "fixed",  # by mean and std; "image" uses each crop's own; or "none"
            "mean": (127.5,),  # one value, or one a channel, on pixels of 0 to 255
            "std": (127.5,),
            "alignment": "arcface",  # or dlib
            "padding": 0.25,  # the margin of the dlib alignment, as a share of the face
        }
    )
