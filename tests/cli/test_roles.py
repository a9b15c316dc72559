"""Roles, modules, tensors and holders in reports, diffs and checks, and the roles of traces with no labels."""

import json
import pickle
import re
from collections import Counter

from outputs import ESCAPES, MARKUP, OutputCase
from support import DATA, MIB, main

UP_PROJ = "model.layers.*.mlp.up_proj"


class RolesCase(OutputCase):
    def setUp(self):
        super().setUp()
        self.unpack("trainer_too_large", "labelled")

    def text(self, *arguments, **options):
        return re.sub(" +", " ", self.gpumem(*arguments, **options).stdout)

    def save(self, name="old.json"):
        self.gpumem("report", "--format=json", "-o", name)

    def diff(self, *arguments):
        return json.loads(self.gpumem("diff", "--format=json", *arguments).stdout)


class Labelled(RolesCase):
    def test_the_first_screen_has_roles_modules_tensors_and_holders(self):
        screen = "\n".join(self.text("report").splitlines()[:40])
        self.assertIn("Live in PyTorch's pool at the failure: 9.03 GiB\n activation 6.45 GiB", screen)
        self.assertIn("parameter 790 MiB █ model.layers.*.mlp.down_proj 132 MiB", screen)
        self.assertIn("768 MiB 24 × [8, 1024, 1024] float32, activation from add in model.layers.*\n", screen)
        self.assertIn("held by 6.45 GiB loss.grad_fn in Trainer.training_step: 356 tensors", screen)
        self.assertNotIn("inferred", screen)
        self.assertIn("| activation | 6.45 GiB |", self.text("report", "--format=markdown"))

    def test_a_holder_of_views(self):
        self.unpack("view_keeps_base", "labelled")
        self.assertIn("held by 1.80 GiB features[] in view_keeps_base: 50 tensors, through views", self.text("report"))

    def test_each_grouping_splits_the_peak_as_the_trace_does(self):
        rank = self.report()["ranks"][0]
        live = self.query(
            "SELECT role, module_path, operator, size FROM tensors, (SELECT max(peak_event) AS peak FROM pools)"
            " WHERE event <= peak AND coalesce(complete_event > peak, 1)"
        )
        for column, (word, nameless) in enumerate(
            (("role", "other"), ("module", "outside modules"), ("operator", "no operator"))
        ):
            expected = Counter()
            for row in live:
                expected[re.sub(r"\.\d+\b", ".*", row[column] or nameless)] += row[-1]
            self.assertEqual({part["name"]: part["at_peak_bytes"] for part in rank[f"{word}s"]}, expected)
            self.assertEqual(sum(expected.values()), rank["peak_requested_bytes"])
            largest = re.escape(expected.most_common(1)[0][0])
            self.assertRegex(self.text("report", f"--by={word}"), rf"s at the peak\n held {word}\n \S+ GiB {largest}\n")

    def test_only_repeated_layers_are_folded_and_classes_stay_apart(self):
        self.query("UPDATE labels SET module_path = 'heads.0' WHERE module_path = 'lm_head'")
        self.query("UPDATE labels SET module_class = 'Odd' WHERE module_path = 'model.layers.0.mlp.up_proj'")
        names = {module["name"] for module in self.report()["ranks"][0]["modules"]}
        self.assertLessEqual({"heads.0", f"{UP_PROJ} (Odd)", f"{UP_PROJ} (Linear)"}, names)

    def test_a_diff_and_a_failed_check_name_what_grew(self):
        self.query("UPDATE run SET exit_status = 0")
        self.save()
        weights = "SELECT id FROM labels WHERE role = 'parameter' AND module_path LIKE '%.up_proj'"
        self.query(f"UPDATE allocations SET size = size + ? WHERE label IN ({weights})", MIB)
        diff = self.diff("old.json", "trace.db")
        for key, name in (("roles", "parameter"), ("modules", UP_PROJ)):
            self.assertEqual([(change["name"], change["growth"]) for change in diff[key]], [(name, 12 * MIB)])
        self.assertIn("+12 MiB 790 MiB 802 MiB parameter\n", self.text("diff", "old.json", "trace.db", "--by=role"))
        failed = self.text("report", "--baseline=old.json", "--metric=requested", status=1)
        self.assertIn("+12 MiB role parameter: from 790 MiB to 802 MiB\n", failed)
        self.assertIn(f"+12 MiB module {UP_PROJ}: from", failed)

    def test_a_released_baseline_has_no_roles_to_compare(self):
        for baseline in sorted((DATA / "release-0.1.0" / "baselines").iterdir())[:3]:
            diff = self.diff(baseline, "trace.db", "--by=role")
            self.assertEqual((diff["roles"], diff["modules"]), ([], []))
            self.assertIn("roles cannot be compared: the old run has no labels", diff["warnings"])

    def test_names_stay_text(self):
        self.query("UPDATE labels SET module_path = ?", ESCAPES + MARKUP)
        self.query("UPDATE holders SET name = ?", ESCAPES + MARKUP)
        self.assertNotIn("\x1b", self.text("report"))
        self.assertNotRegex(self.text("report", "--format=markdown", "--by=module"), r"(?<!\\)<script>")


class Inferred(RolesCase):
    def test_they_agree_with_the_labels_of_the_same_run(self):
        labelled = self.report()
        self.save()
        self.drop_labels()
        inferred = self.report()
        self.assertEqual((labelled["roles_inferred"], inferred["roles_inferred"]), (False, True))
        for role in ("parameter", "gradient", "activation", "temporary"):
            self.assertAlmostEqual(inferred["roles"][role], labelled["roles"][role], delta=MIB, msg=role)
        self.assertAlmostEqual(inferred["roles"]["other"], labelled["roles"]["workspace"], delta=MIB)
        self.assertIn("roles inferred, at the failure: activation 6.45 GiB", self.text("report"))
        self.assertIn("activation (inferred)", self.text("report", "--by=role"))
        self.assertIn("no module is known", self.text("report", "--by=module"))
        self.assertIn("the new run has no labels", self.text("diff", "old.json", "trace.db", "--by=role"))
        self.save("inferred.json")
        diff = self.diff("inferred.json", "trace.db", "--by=role")
        self.assertEqual((diff["roles"], [text for text in diff["warnings"] if "roles" in text]), ([], []))

    def test_a_released_trace(self):
        """Adam keeps two values for each weight."""
        self.unpack("gpt2_capped")
        roles = self.report()["roles"]
        self.assertEqual((roles["parameter"] // MIB, roles["optimizer-state"]), (312, 2 * roles["parameter"]))

    def test_what_is_only_kept_is_other(self):
        self.unpack("view_keeps_base", "labelled")
        self.drop_labels()
        roles = self.report()["roles"]
        self.assertEqual({role for role in roles if roles[role]}, {"parameter", "other"})

    def test_a_snapshot_whose_backward_pass_has_no_stack(self):
        def frames(file, name):
            return [
                {"filename": f"/venv/site-packages/torch/{file}", "name": name, "line": 1},
                {"filename": "train.py", "name": "main", "line": 1},
            ]

        weights, forward = frames("nn/modules/module.py", "_apply"), frames("nn/modules/module.py", "_call_impl")
        update = frames("optim/sgd.py", "step")
        # Each request has a size of its own in MiB, but for the gradient. A negative one is a free.
        script = [(1, weights), (2, forward), (4, forward), (-2, None), (8, forward), (16, []), (-4, None), (32, [])]
        script += [(-16, None), (1, []), (-32, None), (-8, None), (64, update)]
        history, live = [], {}
        for number, (size, stack) in enumerate(script, 1):
            live.setdefault(abs(size), number << 30)
            entry = {"addr": number << 30 if size > 0 else live[-size], "size": abs(size) * MIB, "stream": 0}
            actions = ("segment_alloc", "alloc") if size > 0 else ("free_requested", "free_completed")
            history += [{**entry, "action": action, "frames": stack or [], "time_us": number} for action in actions]
        (self.folder / "s.pickle").write_bytes(pickle.dumps({"segments": [], "device_traces": [history]}))
        self.gpumem("import", "s.pickle")
        births = self.query("SELECT event FROM requests ORDER BY event")
        for birth, expected in (
            (2, {"parameter": 1, "temporary": 2, "activation": 4}),
            (6, {"parameter": 1, "activation": 8, "temporary": 32, "gradient": 1}),
        ):
            roles = self.report(f"--at={births[birth][0]}")["roles"]
            self.assertEqual({role: size / MIB for role, size in roles.items() if size}, expected)


if __name__ == "__main__":
    main()
