"""`tsvq_codec.trees`, as its page describes it."""

import numpy as np
import pytest

from tsvq_codec import trees
from tsvq_codec.errors import FormatError, InputError, UsageError

VECTORS = np.random.default_rng(0).laplace(size=(5000, 3)) * (3, 2, 1)


@pytest.fixture(scope="module")
def grown():
    return trees.grow(VECTORS, rate=7)


def distortion(tree, vectors, power=2):
    return np.mean(np.linalg.norm(vectors - tree.decode(tree.encode(vectors)), axis=1) ** power)


def entropy(leaves):
    shares = np.unique(leaves, return_counts=True)[1] / len(leaves)
    return -shares @ np.log2(shares)


def test_eight_even_points_have_the_paths_of_counting():
    tree = trees.grow(np.arange(8), rate=3)
    leaves = tree.encode([0, 1, 2, 3, 4, 5, 6, 7.4])
    assert tree.decode(leaves).ravel().tolist() == list(range(8))
    assert [tree.path(leaf) for leaf in leaves] == [f"{n:03b}" for n in range(8)]
    assert tree.pack(leaves) == bytes([0b00001111, 0b00110011, 0b01010101])
    assert np.allclose(tree.curve(), [[0, 1, 2, 3], [5.25, 1.25, 0.25, 0]])


@pytest.mark.parametrize("power", [1, 2, 4])
def test_the_curve_gives_what_pruning_and_coding_give(power):
    grown = trees.grow(VECTORS, rate=6, power=power)
    rates, distortions = grown.curve()
    assert (np.diff(np.diff(distortions) / np.diff(rates)) > 0).all()
    for point in (0, 3, len(rates) // 2, -1):
        tree = trees.prune(grown, rate=rates[point])
        assert distortion(tree, VECTORS, power) == pytest.approx(distortions[point], rel=1e-4)
        assert len(tree.pack(tree.encode(VECTORS))) == pytest.approx(rates[point] * 625, abs=1)


def test_a_budget_in_entropy_is_kept_and_used():
    tree = trees.grow(VECTORS, rate=5, by="entropy")
    assert 4.8 < entropy(tree.encode(VECTORS)) <= 5 < tree.rate
    assert 2.6 < entropy(trees.prune(tree, rate=3, by="entropy").encode(VECTORS)) <= 3


def test_packed_paths_come_back_and_their_start_gives_ancestors(grown):
    leaves = grown.encode(VECTORS)
    data = grown.pack(leaves)
    assert np.array_equal(grown.unpack(data, len(leaves)), leaves)
    early = grown.unpack(data[:1250], len(leaves), partial=True)
    assert [grown.path(node) for node in early] == [grown.path(leaf)[:2] for leaf in leaves]
    for wrong, count in ((data[:-1], 5000), (data + b"\0", 5000), (data, 10**12), (data, -1)):
        with pytest.raises(FormatError):
            grown.unpack(wrong, count)


def test_a_lone_root_and_no_vectors_take_no_bits(grown):
    root = trees.prune(grown, rate=0)
    assert root.pack(root.encode(VECTORS)) == b"" and root.path(0) == ""
    assert np.allclose(root.decode(root.unpack(b"", 2)), VECTORS.mean(axis=0), atol=1e-4)
    assert grown.decode(grown.unpack(grown.pack(grown.encode(VECTORS[:0])), 0)).shape == (0, 3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1.7e12), (1e-4, 50)])
def test_any_scale_and_offset_give_as_good_a_tree(scale, offset, grown, tmp_path):
    vectors = VECTORS * scale + offset
    trees.prune(trees.grow(vectors, rate=7), rate=4).save(tmp_path / "tree")
    tree = trees.Tree.load(tmp_path / "tree")
    wanted = trees.prune(grown, rate=4).distortion * scale**2
    assert distortion(tree, vectors) == pytest.approx(wanted, rel=0.03, abs=0)
    assert tree.distortion == pytest.approx(wanted, rel=0.03, abs=0)


@pytest.mark.parametrize("dtype", [bool, "u1", ">i2", "i8", "f2", ">f8"])
def test_any_real_type_and_layout_is_taken(dtype):
    vectors = np.asfortranarray(np.random.default_rng(0).integers(2, size=(200, 6)), dtype)[:, ::2]
    assert distortion(trees.grow(vectors), vectors.astype(float)) < 1e-10


def test_long_vectors_find_their_clusters():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=400)
    vectors = rng.normal(size=(4, 1536))[labels] + rng.normal(0, 0.1, (400, 1536))
    leaves = trees.grow(vectors, max_leaves=4).encode(vectors)
    assert len(set(leaves)) == len(set(zip(labels, leaves, strict=True))) == 4


def test_a_saved_tree_is_the_same_and_a_damaged_one_is_refused(grown, tmp_path):
    grown.save(path := tmp_path / "a.tree")
    loaded, data = trees.Tree.load(str(path)), path.read_bytes()
    assert np.array_equal(loaded.encode(VECTORS), grown.encode(VECTORS))
    assert np.array_equal(loaded.curve(), grown.curve())
    arrays = dict(np.load(path))
    np.savez(tmp_path / "loop.npz", **arrays | {"splits": arrays["splits"][::-1]})
    np.savez(tmp_path / "short.npz", **arrays | {"planes": arrays["planes"][1:]})
    (tmp_path / "cut").write_bytes(data[:-30])
    (tmp_path / "flipped").write_bytes(data[:999] + bytes([data[999] ^ 1]) + data[1000:])
    (tmp_path / "empty").write_bytes(b"")
    for name in ("loop.npz", "short.npz", "cut", "flipped", "empty"):
        with pytest.raises(FormatError, match="not a saved tree"):
            trees.Tree.load(tmp_path / name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: trees.grow(np.zeros((0, 2))), "not 0 of 2"),
        (lambda tree: trees.grow([[1, np.nan]]), "NaN"),
        (lambda tree: trees.grow([[1, 2], [3]]), "one length"),
        (lambda tree: trees.grow([1j, 2]), "real numbers"),
        (lambda tree: trees.grow(np.zeros((2, 2, 2))), "n x k"),
        (lambda tree: trees.grow(VECTORS, rate=np.nan), "at least 0"),
        (lambda tree: trees.grow(VECTORS, power=0.5), "from 1 to 8"),
        (lambda tree: trees.grow(VECTORS, by="bits"), "'depth' or 'entropy'"),
        (lambda tree: trees.prune(tree, rate=-1), "at least 0"),
        (lambda tree: tree.encode([[0, np.inf, 0]]), "infinite"),
        (lambda tree: tree.encode(VECTORS[:, :2]), "3 components, not 2"),
        (lambda tree: tree.decode([-1]), "whole numbers from 0"),
        (lambda tree: tree.path(10**6), "whole numbers from 0"),
        (lambda tree: tree.pack([0]), "only leaves"),
        (lambda tree: trees.blocks(np.zeros((4, 4, 3)), (2, 2)), "each axis"),
        (lambda tree: trees.unblock(VECTORS, (4, 4), (2, 2)), r"shape \(4, 4\)"),
    ],
)
def test_bad_input_is_refused_by_name(call, message, grown):
    with pytest.raises((InputError, UsageError), match=message):
        call(grown)


def test_blocks_go_by_rows_and_repeat_the_edge():
    image = np.arange(12).reshape(3, 4)
    wanted = [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 8, 9], [10, 11, 10, 11]]
    assert trees.blocks(image, (2, 2)).tolist() == wanted


@pytest.mark.parametrize("seed", range(12))
def test_unblock_undoes_blocks(seed):
    rng = np.random.default_rng(seed)
    shape, block = rng.integers(1, 7, (2, seed % 3 + 1)).tolist()
    image = rng.integers(99, size=shape)
    assert np.array_equal(trees.unblock(trees.blocks(image, block), shape, block), image)
