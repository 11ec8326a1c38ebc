from tests.arm.linking import read_table_beside_a_large_mapping


def test_code_reaches_its_constants_on_this_machine():
    assert read_table_beside_a_large_mapping() == [100, 101, 102, 103]


def test_code_reaches_its_constants_on_arm(emulators):
    assert emulators["neon"](read_table_beside_a_large_mapping) == [100, 101, 102, 103]
