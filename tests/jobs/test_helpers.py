import os

import psutil

from vlmkit.jobs.helpers import Helpers


def test_a_head_start_leaves_a_helper_with_its_libraries_imported():
    with Helpers.head_start():
        children = {child.pid for child in psutil.Process().children()}
        assert Helpers.shared().call(os.getpid) in children
        assert Helpers.shared().call(eval, "'docling_core' in __import__('sys').modules")
