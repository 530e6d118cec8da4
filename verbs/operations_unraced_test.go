//go:build !race

package verbs_test

import "testing"

func TestAtomicsImmediatesAndSharedReceivesDoNotAllocate(t *testing.T) {
	for _, op := range operations {
		once := op.prepare(newRig(t))
		for range 20 { // the queues grow on first use
			once()
		}
		if allocations := testing.AllocsPerRun(200, once); allocations != 0 && !op.allocates {
			t.Errorf("%s: %v allocations", op.name, allocations)
		}
	}
}
