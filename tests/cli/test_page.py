"""The HTML report, driven in headless Chromium as its reader would drive it."""

import pickle
import re
import shutil
import unittest

from browser import CHROMIUM, Browser
from histories import SNAPSHOTS, load
from long_trace import make_long_trace
from outputs import FORMULA, MARKUP, OutputCase
from recorded import StandinCase
from support import GIB, GPUMEM, MIB, main

UNITS = {"B": 1, "KiB": 2**10, "MiB": MIB, "GiB": GIB}
PIXELS = "document.querySelector('#chart canvas').toDataURL()"
FLAME_NAMES = "[...document.querySelectorAll('.flame')].map(node => node.firstChild?.textContent)"


def size_in(text):
    """The last size that the text shows."""
    number, unit = re.findall(r"([\d.]+) (B|KiB|MiB|GiB)", text)[-1]
    return float(number) * UNITS[unit]


def setUpModule():
    global browser
    if CHROMIUM:
        browser = Browser()
        unittest.addModuleCleanup(browser.close)


@unittest.skipUnless(CHROMIUM, "needs Chromium")
class PageCase(OutputCase):
    def open(self, *arguments, status=0, **looks):
        page = self.folder / "report.html"
        self.gpumem("report", *arguments, "--format=html", "-o", page, status=status)
        self.assertLess(page.stat().st_size, 5_000_000)
        browser.open(page, **looks)
        self.assert_quiet()

    def assert_quiet(self):
        self.assertEqual(browser.problems, [])
        self.assertEqual(
            [url for url in browser.requests if not url.startswith("data:")], [browser.evaluate("location.href")]
        )
        self.assertNotRegex(browser.evaluate("document.querySelector('main').innerText"), r"\b(NaN|undefined|null)\b")

    def tearDown(self):
        self.assert_quiet()

    def assert_shows(self, text, size):
        """Sizes are shown to three digits."""
        self.assertAlmostEqual(size_in(text), size, delta=size / 200, msg=text)

    def chosen_event(self):
        return browser.evaluate("Number(document.querySelector('#chart').ariaValueNow)")

    def ledger(self):
        return dict(zip(browser.texts("#ledger .name"), browser.texts("#ledger .number")))

    def live_at(self, event):
        alive = "event <= ?1 AND coalesce(complete_event > ?1, 1)"
        return self.query(f"SELECT total(size) FROM requests WHERE {alive}", event)[0][0]


class Reading(PageCase):
    def test_the_verdict_comes_first_and_the_failure_is_chosen(self):
        self.unpack("gpt2_capped")
        self.open()
        finding = self.report()["findings"][0]
        self.assertIn(browser.text("h1").lower(), finding["summary"].lower())
        self.assertIn(finding["replays"][0], browser.text("#findings"))
        self.assertEqual(len(browser.texts("#chart .failure.error")), 1)
        self.assertEqual([(self.chosen_event(),)], self.query("SELECT event FROM failures WHERE NOT recovered"))
        self.assert_shows(browser.text("#ledger h3"), self.report()["ledgers"][0]["process_bytes"])

    def test_zoom_pan_and_pick_a_moment(self):
        self.gpumem("import", SNAPSHOTS / "gpt2_varlen.native.pickle.xz")
        self.open()
        whole = browser.evaluate(PIXELS)

        def pick(across):
            browser.click("#chart", across)
            event = self.chosen_event()
            self.assert_shows(browser.text(".flame"), self.live_at(event))
            self.assert_shows(browser.text("#maps .entry"), self.live_at(event))
            return event

        early, late = pick(0.3), pick(0.7)
        browser.wheel("#chart", 0.5, by=-2000)
        self.assertNotEqual(browser.evaluate(PIXELS), whole)
        near, far = pick(0.3), pick(0.7)
        self.assertTrue(early < near < far < late)
        self.assertLess(far - near, (late - early) / 4)
        browser.drag("#chart", 0.7, 0.2)
        self.assertGreater(pick(0.3), far)
        before = self.chosen_event()
        browser.press("ArrowLeft")
        self.assertLess(self.chosen_event(), before)
        browser.click("#zoom-all")
        self.assertEqual(browser.evaluate(PIXELS), whole)
        browser.click("#axes [value=time]")
        self.assertLess(pick(0.2), pick(0.9))

    def test_a_click_on_a_frame_fills_the_width_with_it(self):
        self.unpack("gpt2_capped")
        self.open()
        widths = "[...document.querySelectorAll('.flame')].filter(node => node.style.width === '100%').length"
        before = browser.evaluate(widths)
        browser.hover(".flame:last-child")
        self.assertIn("of what is live", browser.text("#tip"))
        browser.click(".flame:last-child")
        self.assertGreater(browser.evaluate(widths), before)

    def test_the_map_names_what_pins_the_segments(self):
        self.unpack("fragmentation")
        self.open()
        rows = dict(zip(browser.texts("#maps .name"), browser.texts("#maps .number")))
        stuck = rows["idle, and stuck beside live blocks"]
        self.assertIn(f"{stuck} stuck in split segments", browser.text("#findings"))
        self.assertEqual(rows["fragmentation.py:11"], stuck)

    def test_the_strategies_have_the_figures_of_replay(self):
        self.gpumem("import", SNAPSHOTS / "gpt2_varlen.native.pickle.xz")
        self.open()
        shown = dict(zip(browser.texts("#strategies td b"), browser.texts("#strategies td:nth-child(3)")))
        self.assert_shows(shown["as recorded"], self.report()["peak_reserved_bytes"])
        for name in ("caching", "expandable", "bfc"):
            self.assert_shows(shown[name], self.replay(f"--strategy={name}")["peak_reserved_bytes"])

    def test_light_and_dark(self):
        self.unpack("leak")
        looks = f"[getComputedStyle(document.body).backgroundColor, {PIXELS}]"
        self.open(scheme="dark")
        dark = browser.evaluate(looks)
        self.open(scheme="light")
        self.assertFalse(set(dark) & set(browser.evaluate(looks)))
        browser.click("#theme")
        self.assertEqual(browser.evaluate(looks), dark)

    def test_a_phone_needs_no_scrolling_sideways(self):
        self.unpack("starved_handle")
        self.open(width=390)
        self.assertEqual(browser.evaluate("document.documentElement.scrollWidth"), 390)

    def test_the_word_before_a_piece_of_advice_stays_on_one_line(self):
        self.unpack("gpt2_capped")
        lines = """Object.fromEntries([...document.querySelectorAll('.card[open] .advice b')].map(word => {
            const range = new Range();
            range.selectNodeContents(word);
            return [word.textContent, range.getClientRects().length];
        }))"""
        for width in (390, 1280):
            self.open(width=width)
            browser.evaluate("document.body.style.fontSize = '20px'")
            self.assertEqual([browser.evaluate(lines)[word] for word in ("fix", "try")], [1, 1])

    def test_each_kind_of_verdict(self):
        for name, headline in (
            ("access_sticky_error", "CUDA_ERROR_ILLEGAL_ADDRESS in kernel scale at failures.py:76"),
            ("hidden_stacks", "Kernel stacks took 1.80 GiB outside every pool"),
            ("cupy_retries_a_plan", "No memory problem was found"),
        ):
            with self.subTest(name):
                self.unpack(name)
                self.open()
                self.assertIn(headline, browser.text("h1"))
        self.query("UPDATE processes SET lost_events = 5")
        self.open()
        self.assertEqual(browser.text("#verdict .label"), "incomplete")

    def test_a_checkpoint_is_no_history_and_times_may_be_missing(self):
        snapshot = load(SNAPSHOTS / "cuda_graphs.native.pickle.xz")
        history = snapshot["device_traces"][0]
        history[:] = [{**entry, "time_us": 0} for entry in history[len(history) // 2 :]]
        (self.folder / "late.pickle").write_bytes(pickle.dumps(snapshot))
        self.gpumem("import", "late.pickle")
        self.open()
        browser.click("#chart", 0.01)
        self.assertEqual([(self.chosen_event(),)], self.query("SELECT max(event) FROM requests WHERE restored"))
        self.assertIn(f"after event {self.chosen_event()}", browser.text("#ledger h3"))

    def test_trimmed_history_is_marked_and_keeps_its_peak(self):
        self.gpumem("import", SNAPSHOTS / "gpt2_varlen.native.pickle.xz")
        peak = self.report()["peak_reserved_bytes"]
        self.trim()
        self.open()
        self.assertEqual(browser.texts("#chart .thin text"), ["trimmed history"])
        self.assert_shows(browser.text("#ledger h3"), peak)
        browser.click("#chart", 0.3)
        self.assertLessEqual([(self.chosen_event(),)], self.query("SELECT trimmed_event FROM run"))
        self.assertIn("≈", browser.text("#strategies"))

    def test_names_stay_text(self):
        self.unpack("bad_index")
        self.make_names_hostile()
        self.add_phases((MARKUP, 0.1, 0.9))
        self.open()
        for place in ("#chart", ".flame:last-child", "#chart .phase"):
            browser.hover(place)
        self.assertEqual(
            browser.evaluate("[window.hacked, document.images.length, document.scripts.length]"), [None, 0, 3]
        )
        self.assertIn(MARKUP, browser.text("#tip"))
        self.assertIn(MARKUP, browser.text("#command"))
        self.assertIn(FORMULA, browser.text("#findings"))
        self.assertNotRegex(browser.text("#data"), r"[<\x00-\x1f]")

    def test_a_long_trace_keeps_its_peak(self):
        make_long_trace(GPUMEM, self.folder / "trace.db", 200_000)
        self.open()
        self.assertIn("Each point is the highest of", browser.text("#timeline-hint"))
        self.assert_shows(browser.text(".flame"), self.report()["peak_requested_bytes"])
        browser.click("#chart", 0.77)
        self.assert_shows(browser.text(".flame"), self.live_at(self.chosen_event()))

    def test_a_great_many_live_blocks_leave_the_strategies_to_tune(self):
        make_long_trace(GPUMEM, self.folder / "trace.db", 0, weights=150_000, activations=10, stacks=3, downward=True)
        self.open()
        self.assertRegex(browser.text("#strategies"), "150,010 blocks were alive at once.*gpumem tune")
        self.assert_shows(browser.text(".flame"), self.live_at(self.chosen_event()))


class Labels(PageCase):
    def flames(self):
        return dict(zip(browser.evaluate(FLAME_NAMES), browser.texts(".flame")))

    def test_the_timeline_and_the_flames_go_by_role_module_or_line(self):
        self.unpack("trainer_too_large", "labelled")
        self.open()
        roles = self.report()["roles"]
        for role in ("parameter", "gradient", "activation", "temporary"):
            self.assert_shows(self.ledger()[role], roles[role])
            self.assert_shows(self.flames()[role], roles[role])
        by_role = browser.evaluate(PIXELS)
        browser.click("#flame .groupings [value=modules]")
        self.assertNotEqual(browser.evaluate(PIXELS), by_role)
        browser.click("#chart", 0.3)
        alive = "event <= ?1 AND coalesce(complete_event > ?1, 1)"
        for shown, pattern in (
            (self.ledger()["model.layers.*.mlp.up_proj"], "%.up_proj"),
            (self.flames()["mlp"], "%.mlp%"),
        ):
            sql = f"SELECT sum(size) FROM tensors WHERE {alive} AND module_path LIKE ?2"
            self.assert_shows(shown, self.query(sql, self.chosen_event(), pattern)[0][0])
        browser.click(".groupings [value=lines]")
        self.assertIn("finetune.py:35 (in modeling_llama.py:175)", self.ledger())
        self.assert_shows(self.flames()["PyTorch's pool"], self.live_at(self.chosen_event()))

    def test_inferred_roles_say_so(self):
        self.unpack("gpt2_capped")
        self.open()
        self.assertEqual(browser.texts("#timeline .groupings button"), ["Lines", "Roles, inferred"])
        browser.click(".groupings [value=roles]")
        for role in ("parameter", "optimizer-state", "activation"):
            self.assert_shows(self.ledger()[role], self.report()["roles"][role])

    def test_holders_loops_failures_and_the_stored_line_of_a_file_that_is_gone(self):
        self.unpack("view_keeps_base", "labelled")
        self.open(width=390)
        ((code,),) = self.query("SELECT text FROM source_lines JOIN frames ON frames.id = frame WHERE line = 100")
        self.assertIn(code, browser.texts("#findings code"))
        self.assertEqual(browser.texts("#holders td")[:4], ["1.80 GiB", "features[]in view_keeps_base", "view", "50"])
        self.assertEqual(browser.texts("#loops td"), ["step", "52", f"cases.py:100{code}"])
        self.assertEqual(browser.texts("#failures td")[:2], ["1", "a request for 36.9 MiB"])
        self.assertEqual(browser.evaluate("document.documentElement.scrollWidth"), 390)

    def test_labels_stay_text(self):
        self.unpack("view_keeps_base", "labelled")
        for table, column in (("labels", "module_path"), ("holders", "name"), ("source_lines", "text")):
            self.query(f"UPDATE {table} SET {column} = ?", MARKUP)
        self.open()
        browser.click(".groupings [value=modules]")
        for part in ("#ledger", "#tensors", "#holders", "#findings"):
            self.assertIn(MARKUP, browser.text(part))
        self.assertEqual(browser.evaluate("[window.hacked, document.images.length]"), [None, 0])


class Recordings(PageCase, StandinCase):
    JAX = "from jax._src.xla_bridge import backend; jax = backend(memory_fraction=0.25)\njax.take(100 * MIB)"

    def test_a_command_that_never_used_cuda(self):
        self.record("true")
        self.open()
        self.assertEqual(browser.text("h1"), "No use of CUDA was recorded")

    def test_a_sampled_pool_counts_once_with_or_without_its_requests(self):
        self.record_source(self.JAX)
        self.open()
        self.assertEqual(self.ledger()["in use, as last sampled"], "100 MiB")
        self.assertIn("opaque", browser.text("#maps"))
        self.assert_shows(browser.text(".flame"), 100 * MIB)
        self.gpumem("record", "--jax-requests", *self.program(self.JAX))
        self.open()
        self.assertEqual((self.ledger()["job.py:2"], self.ledger()["JAX's pool"]), ("100 MiB", "4 GiB"))
        self.assert_shows(self.ledger()["idle"], 4 * GIB - 100 * MIB)
        self.assert_shows(browser.text(".flame"), 100 * MIB)

    def test_two_pools(self):
        self.record_source(
            "import cupy\nstart(); t = Torch(); t.init(); t.empty(20 * MIB)\nkept = cupy.empty(30 * MIB)"
        )
        self.open()
        self.assertEqual((self.ledger()["PyTorch's pool"], self.ledger()["CuPy's pool"]), ("20 MiB", "30 MiB"))
        self.assertEqual(len(browser.texts("#maps canvas")), 2)
        self.assert_shows(browser.text(".flame"), 50 * MIB)

    def test_ranks_in_one_trace(self):
        job = self.program("start(); alloc((64 if os.environ['RANK'] == '1' else 2) * MIB)")
        self.record("sh", "-c", 'for r in 2 1 0; do RANK=$r "$@" & done; wait', "sh", *job)
        self.open()
        self.assertEqual(browser.texts("#ranks td:first-child"), ["rank 0", "rank 1", "rank 2"])
        self.assertEqual(self.ledger()["job.py:1"], "64 MiB")
        browser.choose("#views", "rank 2, GPU 0")
        self.assertEqual(self.ledger()["job.py:1"], "2 MiB")

    def test_ranks_in_many_traces_and_a_failed_check(self):
        self.record_source("start(); alloc(2 * MIB)")
        for rank in range(3):
            shutil.copyfile(self.folder / "trace.db", self.folder / f"{rank}.db")
            self.query("UPDATE processes SET rank = ?", rank, trace=f"{rank}.db")
        self.open("0.db", "1.db", "2.db", "--max-peak=1MiB", status=1)
        self.assertEqual(browser.text("h1"), "A memory check failed")
        self.assertEqual(len(browser.texts("#ranks td:first-child")), 3)


if __name__ == "__main__":
    main()
