"""Times every public function against its best peer."""
