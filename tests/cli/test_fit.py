"""`gpumem fit` on stored traces: real ones with their true answers, and made-up ones with known laws."""

import csv
import json

from recorded import StandinCase
from support import DATA, GIB, MIB, Case, main

SIZES = DATA / "sizes"
RECORDED = {"gpt2_batch": (2, 4, 8), "llama_length": (128, 256, 512), "resnet_batch": (4, 8, 16)}


def stored(job, *sizes):
    return [f"{size}={SIZES}/{job}.{size}.db.xz" for size in sizes or RECORDED[job]]


class Fitting(Case):
    def fit(self, *arguments, **options):
        return json.loads(self.gpumem("fit", "--format=json", *arguments, **options).stdout)


class RealJobs(Fitting):
    def test_the_answers_are_near_the_truth(self):
        truths = list(csv.DictReader((SIZES / "truth.csv").read_text().splitlines()))
        self.assertCountEqual([truth["job"] for truth in truths], RECORDED)
        for truth in truths:
            with self.subTest(truth["job"]):
                answer = self.fit("--pool-limit=8192MiB", *stored(truth["job"]))
                self.assertAlmostEqual(answer["largest"] / int(truth["largest_in_8192_mib"]), 1, delta=0.02)
                self.assertEqual((answer["confirmed"], answer["runs"]), (False, 0))
                self.assertEqual(answer["predicted"]["size"], answer["largest"])
                self.assertLessEqual(answer["predicted"]["peak_reserved_bytes"], 8192 * MIB)
                predicted = self.fit(*stored(truth["job"]), f"--predict={truth['size']}")["predicted"]
                for key, most in ("peak_requested_bytes", 0.01), ("peak_reserved_bytes", 0.05):
                    self.assertAlmostEqual(predicted[key] / int(truth[key]), 1, delta=most)
                self.assertLessEqual(predicted["least_reserved_bytes"], int(truth["peak_reserved_bytes"]))
                self.assertGreaterEqual(predicted["most_reserved_bytes"], int(truth["peak_reserved_bytes"]))

    def test_two_runs_predict_the_third(self):
        for job, sizes in RECORDED.items():
            for left_out in sizes:
                with self.subTest(f"{job} at {left_out}"):
                    others = stored(job, *(size for size in sizes if size != left_out))
                    predicted = self.fit(*others, f"--predict={left_out}")["predicted"]["peak_requested_bytes"]
                    real = self.replay(SIZES / f"{job}.{left_out}.db.xz")["peak_requested_bytes"]
                    self.assertAlmostEqual(predicted / real, 1, delta=0.02)

    def test_the_answer_has_the_law_the_obstacle_and_a_better_setting(self):
        text = self.gpumem("fit", "--pool-limit=8GiB", *stored("gpt2_batch")).stdout
        self.assertEqual(text.splitlines()[0], "the largest size that fits is 31 (predicted)")
        self.assertIn("968 MiB + 216 MiB × size at", text)
        self.assertRegex(text, r"Size 32 runs out in a request for 1.53 GiB at .*loss_utils.py")
        self.assertRegex(text, r"size 33 is predicted to fit:\n +export \w+=expandable_segments:True")
        self.assertRegex(text, r"\n +8 +2.63 GiB +3.11 GiB +█+░* +measured\n")
        self.assertIn("not seen: ", text)
        # Four layers keep scores of [2, 8, length, length] in 4 and in 2 bytes.
        law = self.fit("--pool-limit=8GiB", *stored("llama_length"))["law"]
        self.assertEqual(law["quadratic_bytes"], 4 * 2 * 8 * (4 + 2))

    def test_labels_say_what_stands_in_the_way(self):
        for sizes in (2, 4), (2, 4, 8, 16):
            answer = self.fit(*stored("trainer_batch", *sizes))
            self.assertEqual((answer["largest"], answer["tightest"]["pool_limit_bytes"]), (6, 10 * GIB))
        roles = {role["name"]: role for role in answer["next"]["holds"]}
        self.assertEqual(next(iter(roles)), "activation")
        self.assertIn("model.layers.*.mlp.up_proj", [module["name"] for module in roles["activation"]["modules"]])
        self.assertAlmostEqual(roles["optimizer-state"]["bytes"], 2 * roles["parameter"]["bytes"], delta=1024)
        self.assertEqual([roles[name]["growth_bytes"] for name in ("parameter", "gradient")], [0, 0])

    def test_one_failed_run_gives_a_batch_that_fits(self):
        # The first failed in its second backward pass, and the other partway through its first forward pass.
        for size, parts in (8, 2), (16, 4):
            with self.subTest(size):
                trace = SIZES / f"trainer_batch.{size}.db.xz"
                fix = self.report(trace)["findings"][0]["fixes"][0]
                self.assertRegex(fix, rf"a batch of [56] in place of {size}\.")
                self.assertIn(f"take 4 with {parts} times the gradient accumulation", fix)
                self.assertIn("gpumem fit -- ", fix)
                self.assertIn(fix, self.gpumem("tune", "--device=sim", trace, status=1).stdout)

    def test_doubtful_requests_give_a_range(self):
        answer = self.fit("--pool-limit=8GiB", *stored("resnet_batch"))
        self.assertLess(answer["largest_low"], answer["largest_high"])
        self.assertIn(f"from {answer['largest_low']} to {answer['largest_high']}", answer["summary"])

    def test_a_gpu_of_any_size_also_holds_what_is_outside_the_pool(self):
        for size in "4GiB", "24GiB", "200GiB":
            with self.subTest(size):
                whole = self.fit(f"--capacity={size}", *stored("gpt2_batch"))["largest"]
                pool = self.fit("--capacity=1TiB", f"--pool-limit={size}", *stored("gpt2_batch"))["largest"]
                self.assertIn(pool - whole, range(2, 6))

    def test_multiples(self):
        answer = self.fit("--pool-limit=8GiB", "--multiple=128", *stored("llama_length"))
        self.assertEqual((answer["largest"], answer["next"]["size"]), (3200, 3328))

    def test_no_size_fits(self):
        answer = self.fit("--capacity=1GiB", *stored("gpt2_batch"), status=1)
        self.assertEqual((answer["verdict"], answer["largest"], answer["predicted"]), ("none-fits", None, None))
        self.assertEqual({point["fits"] for point in answer["chart"]}, {False})

    def test_a_prediction_beyond_the_limit(self):
        predicted = self.fit("--pool-limit=4GiB", "--predict=23", *stored("gpt2_batch"))["predicted"]
        self.assertEqual((predicted["fits"], predicted["peak_reserved_bytes"]), (False, 6419382272))

    def test_snapshots(self):
        for size in 2, 4:
            self.gpumem("export", "--format=snapshot", "-o", f"{size}.pickle", SIZES / f"gpt2_batch.{size}.db.xz")
        snapshots = "2=2.pickle", "4=4.pickle"
        self.assertEqual(self.fit("--pool-limit=8GiB", *snapshots)["largest"], 31)
        self.assertIn("outside the pool", self.gpumem("fit", "--capacity=8GiB", *snapshots).stdout)
        self.assertEqual(self.fit("--predict=23", *snapshots)["predicted"]["peak_requested_bytes"], 6226947656)
        self.assert_refused("fit", *snapshots, says="give --capacity or --pool-limit")

    def test_bad_input(self):
        two, four = (f"{SIZES}/gpt2_batch.{size}.db.xz" for size in (2, 4))
        for arguments, says in (
            ([f"2={two}", *stored("resnet_batch", 4)], "not runs of the same program"),
            ([f"2={two}", *stored("llama_length", 128)], "not runs of the same program"),
            ([f"2={two}", f"4={two}"], "the size changes nothing"),
            ([f"4={two}", f"2={four}"], "are the sizes mixed up?"),
            ([f"2={two}"], "two sizes or more"),
            ([f"2={two}", f"2={four}"], "two sizes or more"),
            ([], "two sizes or more"),
            ([two, four], "is no N=TRACE"),
            ([f"0={two}", f"4={four}"], "is no N=TRACE"),
            ([f"2={two}", "4=missing.db"], "missing.db"),
            (["--multiple=0"], "'0' is not a whole number"),
            (["--sizes=2,x"], "'x' is not a whole number"),
            (["--sizes=2,4", f"2={two}", f"4={four}"], "--sizes is for a command"),
            (["--", "python", "train.py"], "has no {}"),
            (["--"], "has no {}"),
            (["--sizes=3", "--multiple=2", "--", "echo", "{}"], "no multiple of 2"),
        ):
            with self.subTest(arguments):
                self.assert_refused("fit", *arguments, says=says)


STEPS = """
import sys; start(); n = int(sys.argv[1]); rank = int(os.environ.get("RANK", 0))
weights = alloc(100 * MIB)
for step in range({steps}):
    kept = [alloc(size) or sys.exit(1) for size in {sizes}]
    last = alloc(2 * MIB) or sys.exit(1)
    for address in [*kept, last]:
        free(address)
"""


class Laws(Fitting, StandinCase):
    def record_sizes(self, sizes, runs, steps="3", rank=None, status=0):
        job = self.program(STEPS.format(sizes=sizes, steps=steps))
        ranked = {} if rank is None else {"RANK": str(rank)}
        for n in runs:
            self.gpumem("record", "-o", f"{n}.{'%r' if ranked else 0}.db", "--", *job, n, env=ranked, status=status)
        return [f"{n}={n}.{rank or 0}.db" for n in runs]

    def assert_law(self, sizes, runs, far, delta=0, **options):
        predicted = self.fit(*self.record_sizes(sizes, runs, **options), f"--predict={far}")["predicted"]
        real = 102 * MIB + sum(eval(sizes, {"n": far, "MIB": MIB}))
        self.assertAlmostEqual(predicted["peak_requested_bytes"], real, delta=delta)

    def test_powers_and_sums(self):
        self.assert_law("[n * MIB, 999 * n * n, 5 * MIB + 77 * n, 64 * n * (n + 5), 8 * n**3]", (4, 8, 16), 301)

    def test_two_runs_are_enough_for_simple_laws(self):
        self.assert_law("[n * MIB, 4096 * (n - 1), 512 * (n + 1)**2, 3 * MIB]", (2, 4), 777)

    def test_padding_and_strides(self):
        self.assert_law("[-(-n // 64) * MIB, n // 16 * MIB]", (50, 100, 230), 1001)

    def test_a_count_that_grows(self):
        self.assert_law("[2 * MIB] * n", (4, 8), 500)

    def test_another_kernel_is_no_count_that_grows(self):
        self.assert_law("[n * MIB, 50 * MIB, 50 * MIB, *[512] * (4 if n > 2 else 0)]", (2, 4), 100, delta=MIB)

    def test_runs_with_different_numbers_of_steps(self):
        self.assert_law("[n * MIB, 9 * MIB, n * n * 512]", (2, 4, 8), 600, steps="n")

    def test_the_answer_is_the_largest_that_really_runs(self):
        self.env["STANDIN_CAPACITY"] = str(2 * GIB)
        largest = self.fit(*self.record_sizes("[6 * n * MIB]", (2, 4)))["largest"]
        self.record_sizes("[6 * n * MIB]", [largest])
        self.record_sizes("[6 * n * MIB]", [largest + 1], status=1)
        # The GPU at hand is no bound on one that is planned.
        self.assertEqual(self.fit("2=2.0.db", "4=4.0.db", "--capacity=62GiB")["largest"], largest + 10240)

    def test_the_tightest_rank_decides(self):
        ranks = [self.record_sizes("[(2 + 2 * (rank == 1)) * n * MIB]", (2, 4), rank=rank) for rank in range(3)]
        answer = self.fit("--pool-limit=502MiB", *ranks[2], *ranks[1], *ranks[0])
        self.assertEqual((answer["largest"], answer["tightest"]["rank"]), (100, 1))
        self.assert_refused("fit", *ranks[0], ranks[1][0], says="other ranks")

    def test_a_run_that_failed_bounds_the_answer(self):
        sizes = "[2 * n * MIB, *[2**40] * (n >= 50)]"
        good, bad = self.record_sizes(sizes, (2, 4)), self.record_sizes(sizes, [60], status=1)
        self.assertEqual(self.fit(*good, *bad)["largest"], 59)
        self.assert_refused("fit", good[0], *bad, says="two sizes that did not run out of memory")


if __name__ == "__main__":
    main()
