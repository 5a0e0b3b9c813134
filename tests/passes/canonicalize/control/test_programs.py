"""Programs with loops, lists and state, converted and run in LiteRT, against TensorFlow running the same Python."""

from collections import Counter

import numpy as np
import pytest

import litesmith

pytestmark = pytest.mark.slow

PROGRAMS = {}


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def program(*calls):
    """Each call is a tuple of arguments. An axis on which the calls differ is dynamic."""

    def add(function):
        PROGRAMS[function.__name__] = function, [[np.asarray(value) for value in call] for call in calls]

    return add


def ints(*values):
    return [(np.int32(value),) for value in values]


def loop(tf, count, step, *variables):
    """No size is promised to stay as it starts."""
    variables = [tf.constant(0), *variables]
    invariants = [tf.TensorShape([None] * v.shape.rank) if tf.is_tensor(v) else tf.TensorShape(None) for v in variables]
    return tf.while_loop(lambda i, *_: i < count, lambda i, *rest: [i + 1, *step(i, *rest)], variables, invariants)[1:]


@program(*ints(3, 0, 1))
def grows_from_no_rows(tf, n):
    return loop(tf, n, lambda i, rows: [tf.concat([rows, floats(1, 4) * tf.cast(i, "float32")], 0)], tf.zeros([0, 4]))


@program((floats(1, 2),), (floats(5, 2),))
def shrinks_to_no_rows(tf, x):
    rest, total = loop(tf, tf.shape(x)[0], lambda i, rest, total: [rest[1:], total * 2 + rest[0]], x, tf.zeros([2]))
    return tf.shape(rest), total


@program((floats(2),))
def counter_wraps_around(tf, x):
    return tf.while_loop(lambda i, _: i < 120, lambda i, v: (i + 50, v * 2), (tf.constant(100, tf.int8), x))[1]


@program(*ints(4, 0, 1))
def swaps_its_variables(tf, n):
    return loop(tf, n, lambda i, a, b, c: [b, a, tf.constant([7.0])], *map(tf.constant, ([1.0], [2.0], [3.0])))


@program((floats(3, 2), np.int32(3)), (floats(2, 5), np.int32(2)))
def transposes_on_each_turn(tf, x, n):
    (y,) = loop(tf, n, lambda i, y: [tf.transpose(y) + 1], x)
    return y, tf.reshape(y, [tf.shape(y)[0], -1, 1])


@program(*ints(4, 1, 2))
def concatenates_ragged_pieces_backwards(tf, n):
    def step(i, array):
        return [array.write(n - 1 - i, tf.tile(floats(1, 3), [i, 1]) + tf.cast(i, "float32"))]

    return loop(tf, n, step, tf.TensorArray("float32", n, infer_shape=False))[0].concat()


@program(*ints(4, 2))
def reads_ragged_elements(tf, n):
    def step(i, array):
        return [array.write(i, tf.fill([i + 1, 5 - i], i + 1))]

    (array,) = loop(
        tf, n, step, tf.TensorArray("int32", 0, dynamic_size=True, infer_shape=False, clear_after_read=False)
    )
    return array.read(n - 1), array.read(1), array.size()


@program(*ints(5, 2))
def reads_what_it_wrote_before(tf, n):
    array = tf.TensorArray("float32", n + 2, clear_after_read=False).write(0, floats(2)).write(1, floats(2) + 1)
    return loop(tf, n, lambda i, a: [a.write(i + 2, a.read(i) + a.read(i + 1))], array)[0].stack()


@program((floats(6, 2),), (floats(9, 2),))
def appends_in_a_branch(tf, x):
    def step(i, array):
        return [tf.cond(x[i, 0] > -0.5, lambda: array.write(array.size(), x[i]), lambda: array)]

    empty = tf.TensorArray("float32", 0, dynamic_size=True, element_shape=[2])
    return loop(tf, tf.shape(x)[0], step, empty)[0].stack()


@program(*ints(3, 2))
def leaves_gaps_of_zeros(tf, n):
    empty = tf.TensorArray("float32", 0, dynamic_size=True, element_shape=[3])
    return loop(tf, n, lambda i, array: [array.write(2 * i + 1, floats(3))], empty)[0].stack()


@program((floats(6, 2), np.int32([1, 3, 2])), (floats(4, 2), np.int32([2, 0, 2])))
def splits_into_pieces(tf, x, lengths):
    array = tf.TensorArray("float32", 3, infer_shape=False, clear_after_read=False).split(x, lengths)
    return array.read(2), array.concat()


@program((floats(3, 2), np.int32([2, 0, 1])), (floats(3, 4), np.int32([1, 2, 0])))
def scatters_and_gathers(tf, x, order):
    return tf.TensorArray("float32", 3).scatter(order, x).gather(order[:2] // 2)


@program((floats(4, 3),), (floats(2, 3),))
def pushes_and_pops(tf, x):
    ops = tf.raw_ops
    stack = ops.EmptyTensorList(element_shape=[3], max_num_elements=-1, element_dtype="float32")
    (stack,) = loop(tf, tf.shape(x)[0], lambda i, s: [ops.TensorListPushBack(input_handle=s, tensor=x[i] * 2)], stack)
    stack, top = ops.TensorListPopBack(input_handle=stack, element_shape=[3], element_dtype="float32")
    longer = ops.TensorListResize(input_handle=stack, size=5)
    return top, ops.TensorListStack(input_handle=longer, element_shape=[3], element_dtype="float32")


@program((floats(2, 3, 4),), (floats(3, 1, 2),))
def maps_in_a_map(tf, x):
    return tf.map_fn(lambda plane: tf.map_fn(lambda row: row * tf.reduce_max(row), plane), x)


@program((floats(4, 3),), (floats(2, 3),))
def maps_what_it_has_collected(tf, x):
    empty = tf.TensorArray("float32", 0, dynamic_size=True, element_shape=[3])
    rows = loop(tf, tf.shape(x)[0], lambda i, array: [array.write(2 * i, x[i])], empty)[0].stack()
    return tf.map_fn(lambda column: column * 2, tf.transpose(rows))


@program((floats(4, 3), np.int32(2)), (floats(2, 3), np.int32(3)))
def maps_to_a_size_from_the_data(tf, x, n):
    return tf.map_fn(lambda row: row[:n] + 1, x)


@program((floats(5, 3),), (floats(1, 3),))
def folds_and_keeps_the_last(tf, x):
    return tf.foldr(lambda total, row: total * 0.5 + row, x), tf.scan(lambda a, row: tf.tanh(a + row), x, x[0] * 0)[-1]


@program((floats(2, 3), np.int32(-1)), (floats(2, 3), np.int32(0)), (floats(4, 3), np.int32(1)))
def picks_a_case(tf, x, index):
    return tf.switch_case(index, [lambda: x, lambda: tf.transpose(x) * 2, lambda: tf.zeros([1, 1])])


@program((floats(3), np.int32(0)), (floats(3), np.int32(2)))
def divides_only_if_it_turns(tf, x, n):
    return loop(tf, n, lambda i, y: [y + tf.cast(6 // n, "float32") + tf.gather(x, n - 1)], x)


def specs_of(tf, calls):
    return [
        tf.TensorSpec(
            [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(v.shape for v in values), strict=True)],
            values[0].dtype,
            f"input_{index}",
        )
        for index, values in enumerate(zip(*calls, strict=True))
    ]


def converted(tf, folder, owner, signatures, **options):
    """An interpreter of the model, and how often its file has each operator."""
    from ai_edge_litert.interpreter import Interpreter

    tf.saved_model.save(owner, str(folder), signatures)
    result = litesmith.convert(folder, verify=False, **options)
    return Interpreter(model_content=bytes(result)), Counter(result.report.ops)


def assert_same(tf, got, wanted):
    wanted = tf.nest.flatten(wanted)
    assert len(got) == len(wanted)
    for index, want in enumerate(value.numpy() for value in wanted):
        have = got[f"output_{index}"]
        assert have.shape == np.shape(want)
        if have.dtype.kind == "f":
            np.testing.assert_allclose(have, want, rtol=1e-4, atol=1e-5)
        else:
            assert have.tolist() == np.asarray(want).tolist()


def check(tf, folder, function, calls, owner=None, **options):
    traced = tf.function(function, specs_of(tf, calls), autograph=False)
    interpreter, ops = converted(tf, folder, owner or tf.Module(), traced, **options)
    run = interpreter.get_signature_runner()
    for call in calls:
        got = run(**{f"input_{index}": value for index, value in enumerate(call)})
        assert_same(tf, got, function(*map(tf.constant, call)))
    return ops


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_computes_what_tensorflow_does(tf, tmp_path, name):
    function, calls = PROGRAMS[name]
    check(tf, tmp_path, lambda *arguments: function(tf, *arguments), calls)


def recurrent(tf, x):
    def step(h, row):
        return tf.tanh(tf.concat([row, h], 1) @ floats(7, 4) + floats(4))

    return tf.scan(step, x, tf.zeros([tf.shape(x)[1], 4]))


@pytest.mark.parametrize("options", [{"unroll_loops": True}, {"target": "gpu"}], ids=["asked", "no-while"])
def test_unrolled_network_has_no_loop(tf, tmp_path, options):
    ops = check(tf, tmp_path, lambda x: recurrent(tf, x), [[floats(5, 2, 3)]], **options)
    assert not ops["WHILE"]
    assert ops["FULLY_CONNECTED"] <= 1 + 5


def test_loop_of_unknown_length_stays_when_unrolling(tf, tmp_path):
    ops = check(tf, tmp_path, lambda x: recurrent(tf, x), [[floats(5, 2, 3)], [floats(2, 1, 3)]], unroll_loops=True)
    assert ops["WHILE"] == 1


def test_signatures_share_their_state(tf, tmp_path):
    class Account(tf.Module):
        def __init__(self):
            self.total, self.count = tf.Variable(floats(4, 2)), tf.Variable(3)
            self.rate, self.history = tf.Variable(0.5), tf.Variable(floats(1, 2), shape=[None, 2])

        def deposit(self, x):
            def step(i):
                self.total.assign_add(tf.ones([4, 2]) * self.rate)
                return [i + 1]

            tf.while_loop(lambda i: i < self.count, step, [0])
            self.total.scatter_add(tf.IndexedSlices(x[None], [self.count % 4]))
            self.total[1:3, 0].assign(x)
            self.history.assign(tf.concat([self.history, x[None]], 0))
            return [self.count.assign_sub(1) + 0]

        def balance(self, x):
            return [tf.gather(self.total, [2, 3]) * x, self.history * 1]

    saved, eager = Account(), Account()
    signatures = {
        name: tf.function(getattr(saved, name), [tf.TensorSpec([2], name="x")]) for name in ("deposit", "balance")
    }
    interpreter, ops = converted(tf, tmp_path, saved, signatures)
    assert ops["CALL_ONCE"] == 2
    for name in ("balance", "deposit", "deposit", "balance", "deposit", "balance"):
        assert_same(tf, interpreter.get_signature_runner(name)(x=floats(2)), getattr(eager, name)(floats(2)))


WORDS = np.array([b"one", b"two", b"three"], object)
TABLES = {
    "words to ids": (WORDS, np.int64([5, 6, 7]), -1),
    "ids to words": (np.int64([5, 6, 70]), WORDS, b"?"),
    "words to floats": (WORDS, floats(3), 9.0),
    "words to words": (WORDS, WORDS[::-1], b"?"),
    "dense ids": (np.int64([3, -2, 1]), np.int64([10, 20, 30]), 0),
    "sparse ids": (np.int64([10**12, 7, -500, 40, 41]), floats(5), -1.0),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_finds_what_tensorflow_finds(tf, tmp_path, name):
    keys, values, default = TABLES[name]
    owner = tf.Module()
    owner.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)
    missing = [b"four", b""] if keys.dtype == object else [0, -(10**13), 10**13, 39]
    wanted = np.concatenate([keys, np.array(missing, keys.dtype)])
    check(tf, tmp_path, lambda x: (owner.table.lookup(x), owner.table.size()), [[wanted], [wanted[1:2]]], owner)


def test_tables_without_names_stay_apart(tf, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    def look_up(x, value):
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.float32)
        fill = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=np.int64([1]), values=[value])
        with tf.control_dependencies([fill]):
            return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=x, default_value=0.0)

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder("int64", [2], "x")
        tf.stack([look_up(x, 3.0), look_up(x, 4.0)], name="y")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    run = Interpreter(model_content=bytes(litesmith.convert(tmp_path / "graph.pb"))).get_signature_runner()
    assert run(x=np.int64([1, 0]))["y"].tolist() == [[3, 0], [4, 0]]


def test_scalar_state_and_state_in_a_branch(tf, tmp_path):
    class Meter(tf.Module):
        def __init__(self):
            self.level, self.peak = tf.Variable(1.0), tf.Variable(floats(3))

        def __call__(self, x):
            self.level.assign(self.level * 0.5 + tf.reduce_mean(x))
            tf.cond(x[0, 0] > 0, lambda: self.peak.assign(tf.reduce_max(x, 0)), lambda: self.peak.assign_sub(x[0]))
            return [self.peak * self.level, tf.boolean_mask(x, x[:, 0] > 0) * self.peak]

    saved, eager = Meter(), Meter()
    traced = tf.function(saved.__call__, [tf.TensorSpec([None, 3], name="x")], autograph=False)
    run = converted(tf, tmp_path, saved, traced)[0].get_signature_runner()
    for rows in (2, 5, 3, 4, 2):
        assert_same(tf, run(x=floats(rows, 3)), eager(tf.constant(floats(rows, 3))))


def lstm(tf, x, *, start=0.0, order="ifco", emit="sigmoid", keeps_cell=False):
    def step(states, row):
        gates = dict(
            zip(order, tf.split(row @ floats(3, 16) + states[0] @ floats(4, 16) + floats(16), 4, 1), strict=True)
        )
        cell = tf.sigmoid(gates["f"] + 1) * states[1] + tf.sigmoid(gates["i"]) * tf.tanh(gates["c"])
        return getattr(tf.nn, emit)(gates["o"]) * tf.tanh(cell), cell

    outputs, cells = tf.scan(step, x, (tf.fill([tf.shape(x)[1], 4], start),) * 2)
    return [outputs, cells] if keeps_cell else [outputs]


@pytest.mark.parametrize(
    ("shapes", "changes", "fused"),
    [
        ([(6, 1, 3)] * 2, {}, 1),
        ([(6, 1, 3), (2, 1, 3), (6, 1, 3)], {"order": "icfo"}, 1),
        ([(6, 2, 3)], {}, 0),
        ([(6, 1, 3)], {"start": 0.5}, 0),
        ([(6, 1, 3)], {"emit": "relu"}, 0),
        ([(6, 1, 3)], {"keeps_cell": True}, 0),
    ],
    ids=["plain", "any-length", "batch", "given-state", "other-gate", "cell-is-needed"],
)
def test_lstm_is_fused_only_where_that_is_right_on_every_call(tf, tmp_path, shapes, changes, fused):
    ops = check(tf, tmp_path, lambda x: lstm(tf, x, **changes), [[floats(*shape)] for shape in shapes])
    assert (ops["UNIDIRECTIONAL_SEQUENCE_LSTM"], ops["WHILE"]) == (fused, 1 - fused)


def test_fused_lstm_still_starts_anew_on_each_call_when_its_file_is_converted_again(tf, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    x = floats(6, 1, 3)
    assert check(tf, tmp_path, lambda x: lstm(tf, x), [[x]])["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    (tmp_path / "once.tflite").write_bytes(bytes(litesmith.convert(tmp_path, verify=False)))
    twice = litesmith.convert(tmp_path / "once.tflite", require_check=True)
    run = Interpreter(model_content=bytes(twice)).get_signature_runner()
    for _ in range(2):
        assert_same(tf, run(input_0=x), lstm(tf, tf.constant(x)))


@pytest.mark.parametrize(
    ("shapes", "loops"),
    [([(130, 2, 128)], 2), ([(70, 1, 64), (64, 3, 64), (1, 2, 64)], 2), ([(40, 2, 128)], 1)],
    ids=["long", "any-length", "short"],
)
def test_long_output_is_collected_in_chunks(tf, tmp_path, shapes, loops):
    def smooth(x):
        return tf.scan(lambda total, row: tf.tanh(total + row), x, tf.zeros(tf.shape(x)[1:]))

    assert check(tf, tmp_path, smooth, [[floats(*shape)] for shape in shapes])["WHILE"] == loops


@pytest.mark.parametrize("name", ["BlockLSTM", "BlockLSTMV2", "LSTMBlockCell", "GRUBlockCell"])
def test_fused_cell_means_and_converts_to_what_tensorflow_computes(tf, tmp_path, name):
    def cell(x, length):
        op, state = getattr(tf.raw_ops, name), tf.tanh(x[0] @ floats(3, 4))
        if name == "GRUBlockCell":
            return list(op(x=x[1], h_prev=state, w_ru=floats(7, 8), w_c=floats(7, 4), b_ru=floats(8), b_c=floats(4)))
        peepholes = dict(zip(("wci", "wcf", "wco"), floats(3, 4), strict=True))
        arguments = {"cs_prev": state * 4, "h_prev": state, "w": floats(7, 16), "b": floats(16), "use_peephole": True}
        if name == "LSTMBlockCell":
            return list(op(x=x[1], **arguments, **peepholes))
        results = op(seq_len_max=length, x=x, **arguments, **peepholes)
        return [results.cs, results.h]

    calls = [[floats(5, 2, 3), np.array(length, np.int64)] for length in (5, 3)]
    check(tf, tmp_path, cell, calls)
    sample = {"input_0": calls[1][0][None], "input_1": calls[1][1][None]}
    assert litesmith.convert(tmp_path, sample=sample).report.check.status == "passed"


@pytest.mark.parametrize("is_ragged", [False, True], ids=["even", "ragged"])
def test_tensorflow_1_loop_with_tensor_arrays(tf, tmp_path, is_ragged):
    from ai_edge_litert.interpreter import Interpreter

    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder("float32", [None, 3], "x")
            count = tf.shape(x)[0]
            rows = tf.TensorArray("float32", count).unstack(x)

            def step(i, array):
                return i + 1, array.write(i, rows.read(i)[: i + 1] if is_ragged else rows.read(i) * 2)

            start = [0, tf.TensorArray("float32", count, infer_shape=False)]
            array = tf.while_loop(lambda i, _: i < count, step, start)[1]
            y = tf.identity(array.concat() if is_ragged else array.stack(), "y")
            wanted = {rows: session.run(y, {x: floats(rows, 3)}) for rows in (4, 1)}
    finally:
        tf.compat.v1.enable_control_flow_v2()
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    result = litesmith.convert(tmp_path / "graph.pb", outputs=["y"], require_check=True)
    run = Interpreter(model_content=bytes(result)).get_signature_runner()
    for count, want in wanted.items():
        np.testing.assert_allclose(run(x=floats(count, 3))["y"], want, rtol=1e-6)
