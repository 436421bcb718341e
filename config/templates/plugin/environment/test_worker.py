"""Run with: python3 -m unittest"""

import unittest

import worker


class VerifierTest(unittest.TestCase):
    def test_it_believes_the_dial_and_not_the_reply(self):
        goal = {"goal": "set the dial to 7", "observation": {"reply": "Done."}, "ctx": {"goal_id": "1"}}
        worker.encode_task(goal)
        self.assertEqual(worker.verify_goal(goal)["next_action"], "retry")
        worker.turn({"to": 7})
        self.assertEqual(worker.verify_goal(goal)["next_action"], "complete")
