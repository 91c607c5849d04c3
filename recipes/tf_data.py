"""Read `prep shard --format tfrecord` with tf.data: shuffle, decode, batch and prefetch.

python recipes/tf_data.py data/
"""

import sys

import tensorflow as tf

FEATURES = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}


def decode(record, size=224):
    example = tf.io.parse_single_example(record, FEATURES)
    image = tf.io.decode_image(example["image"], channels=3, expand_animations=False)
    return tf.image.resize(image, (size, size), antialias=True), example["label"]


def batches(out, split="train", batch_size=64, seed=0):
    # The samples were shuffled over the whole split when written, so a small buffer mixes well enough.
    files = tf.data.Dataset.list_files(f"{out}/{split}-*.tfrecord", shuffle=split == "train", seed=seed)
    records = files.interleave(tf.data.TFRecordDataset, cycle_length=8, num_parallel_calls=tf.data.AUTOTUNE)
    if split == "train":
        records = records.shuffle(4096, seed=seed)
    return records.map(decode, tf.data.AUTOTUNE).batch(batch_size).prefetch(tf.data.AUTOTUNE)


if __name__ == "__main__":
    print(sum(len(labels) for _, labels in batches(sys.argv[1])), "samples in an epoch")
