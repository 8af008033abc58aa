from tissuebench.reports.file_names import NameAllocator


def test_names_are_unique_and_have_no_path_separators():
    allocator = NameAllocator()
    actual = [allocator.allocate_name(text) for text in ("../a/b", "A b", "..", "é/")]
    assert actual == ["a-b", "A-b-2", "unnamed", "é"]


def test_names_are_limited_in_bytes():
    assert len(NameAllocator().allocate_name("长" * 300).encode()) <= 120
