"""Run with: python3 -m unittest"""

import unittest

import worker


class WorkerTest(unittest.TestCase):
    def test_it_greets(self):
        self.assertEqual(worker.work({"name": "world"}), {"text": "Hello, world!"})

    def test_a_failure_is_an_answer(self):
        self.assertTrue(worker.answer("tools/call", {"arguments": {}})["result"]["isError"])
