"""Write the training images of MNIST or Fashion-MNIST as a table for `dacmva scarcity`.

Usage: python benchmarks/images.py IMAGES_IDX LABELS_IDX OUT.parquet
"""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa

if __name__ == "__main__":
    images, labels = (
        np.frombuffer(pa.input_stream(path).read(), np.uint8) for path in sys.argv[1:3]
    )
    table = pd.DataFrame(images[16:].reshape(-1, 784)).add_prefix("pixel")
    table.assign(label=labels[8:]).to_parquet(sys.argv[3])
