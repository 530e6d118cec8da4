package ddp_test

import (
	"testing"

	"github.com/iwarp/iwarp/ddp"
)

// RFC 5040 8.1.1, item 8.
func TestSTagsAreSparseAndNotSoonReused(t *testing.T) {
	var table ddp.Table
	seen := map[ddp.STag]bool{0: true}
	var ones, zeros ddp.STag
	for range 1000 {
		r := new(ddp.Region)
		if err := table.Add(r); err != nil || seen[r.STag] {
			t.Fatalf("got STag %v again, or %v", r.STag, err)
		}
		if table.Lookup(r.STag) != r || table.Lookup(r.STag^1) != nil {
			t.Fatalf("STag %v does not name just its region", r.STag)
		}
		if table.Remove(r); table.Lookup(r.STag) != nil || r.Pin() {
			t.Fatalf("STag %v outlives its removal", r.STag)
		}
		seen[r.STag], ones, zeros = true, ones|r.STag, zeros|^r.STag
	}
	if ones&zeros != 1<<32-1 {
		t.Fatalf("only the bits %v vary", ones&zeros)
	}
}
