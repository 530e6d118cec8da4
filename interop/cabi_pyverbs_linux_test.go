package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

const pyverbsSuite = "/usr/share/doc/rdma-core/tests"

// runSuite writes each test's outcome to a file. The one that it leaves out has no way to skip on
// a device without datagram QPs.
const runSuite = `
import json, sys, unittest
sys.path.append('tests')
from args_parser import parser
parser.parse_args()
def flat(suite):
    for test in suite:
        yield from flat(test) if isinstance(test, unittest.TestSuite) else [test]
import tests
chosen = [t for t in flat(unittest.defaultTestLoader.loadTestsFromModule(tests)) if not t.id().endswith('.test_rdmacm_async_udp_traffic')]
outcomes = {t.id(): 'passed' for t in chosen}
result = unittest.TextTestRunner().run(unittest.TestSuite(chosen))
outcomes.update({t.id(): reason for t, reason in result.skipped})
with open('outcomes.json', 'w') as file:
    json.dump(outcomes, file)
sys.exit(not result.wasSuccessful())
`

// skipCauses sorts the skipped tests by name and reason. docs/libibverbs.md has the same counts.
var skipCauses = []struct {
	cause, pattern string
	count          int
}{
	{"other makers' hardware", `test_mlx5|test_efa|test_cuda`, 103},
	{"on-demand paging, device memory and dma-buf", `ODP|Device memory|dmabuf|huge pages`, 41},
	{"datagram, raw and XRC QPs, address handles and multicast", `UD QP|UC QP|Raw Packet|RAW QP|QP type|XRC|_xrc_|_ud_|AH|Multicast|test_flow|test_rss|test_addr|QpEx.*bad_flow`, 52},
	{"tag matching, parent domains, imports and clocks", `test_tag_matching|Parent Domain|Importing|real time`, 9},
	{"Send with immediate data, and atomic Writes", `rc_send_imm|rc_atomic_write`, 2},
	{"a GID table with an empty entry", `All gid indices`, 1},
}

func (in installation) pyverbs(t *testing.T) {
	// One test posts its receive after the Send that asks for an answer, and one takes a
	// Write's completion to mean that it has been placed.
	s := in.sandbox(t, "--receive-wait=10s", "--confirm", "--quiet")
	if err := os.CopyFS(filepath.Join(s.folder, "tests"), os.DirFS(pyverbsSuite)); err != nil {
		testenv.Missing(t, "rdma-core's suite is not installed (Debian package python3-pyverbs): %v", err)
	}
	run(t, "gunzip", "-r", filepath.Join(s.folder, "tests"))
	s.start("/usr/bin/python3", s.write("suite.py", runSuite)).succeed()

	var outcomes map[string]string
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(s.folder, "outcomes.json"))), &outcomes); err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for test, outcome := range outcomes {
		cause := outcome
		for _, skip := range skipCauses {
			if cause != "passed" && regexp.MustCompile(skip.pattern).MatchString(test+" "+outcome) {
				cause = skip.cause
				break
			}
		}
		if counts[cause]++; cause == outcome && cause != "passed" {
			t.Errorf("%s is skipped for a reason that is not known: %s", test, outcome)
		}
		if strings.Contains(test, "test_rdmacm.") && !strings.Contains(test, "multicast") && outcome != "passed" {
			t.Errorf("%s did not run: %s", test, outcome)
		}
	}
	for _, skip := range skipCauses {
		if counts[skip.cause] != skip.count {
			t.Errorf("%d tests are skipped for want of %s, want %d", counts[skip.cause], skip.cause, skip.count)
		}
	}
	t.Logf("%d tests passed", counts["passed"])
}
