package conform

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func ids(cases []*Case) (ids []string) {
	for _, c := range cases {
		ids = append(ids, c.ID)
	}
	return ids
}

func TestIDsAreUnique(t *testing.T) {
	if all := ids(All()); len(slices.Compact(slices.Sorted(slices.Values(all)))) != len(all) {
		t.Error("two cases share an ID")
	}
}

func TestSelect(t *testing.T) {
	const tooLong = "rfc5041/7.2/send-one-byte-too-long rfc5041/7.2/send-too-long-later"
	for _, name := range []string{"rfc5041/7.2", "RFC 5041 7.2", "5041/7.2/", " rfc5041 section 7.2 ", "rfc5041/7.2/message-too-long", "rfc5041/*too-long*"} {
		if got := strings.Join(ids(must(Select([]string{name}, nil))), " "); got != tooLong {
			t.Errorf("%q selects %s", name, got)
		}
	}
	if got := strings.Join(ids(must(Select([]string{"rfc5041/7"}, []string{"rfc5041/7.1"}))), " "); got != tooLong {
		t.Errorf("a chapter without one section is %s", got)
	}
	// An ID that begins others selects itself alone, and section 1 is not section 10.
	if got := must(Select([]string{"rfc7306/5.1.1/add"}, nil)); len(got) != 1 {
		t.Errorf("one ID selects %s", ids(got))
	}
	for name, want := range map[string]string{"rfc6581/1": "no case matches", "": "no case matches", "crc-field": "did you mean rfc5044/4.4/crc-field"} {
		if _, err := Select([]string{name}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestKnownDeviationsAsPeopleWriteThem(t *testing.T) {
	read := func(content string) (map[*Case]string, error) {
		file := filepath.Join(t.TempDir(), "known.txt")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadKnown(file)
	}
	const clean = "# ours\nrfc5044/4.4/crc-field  # bug 12\n\nrfc5040/8.1.1\n"
	want := map[*Case]string{named("rfc5044/4.4/crc-field"): "bug 12", named("rfc5040/8.1.1/stags-unpredictable"): ""}
	for _, content := range []string{
		clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"\t\"RFC5044/4.4/CRC-field\", bug 12 \nRFC 5040 8.1.1", "rfc5044/4.4/crc-field:\u00a0bug 12\n5040/8.1.1;\n\x1a",
	} {
		if got, err := read(content); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %d cases, %v", content, len(got), err)
		}
	}
	for content, want := range map[string]string{
		"\nrfc5044/4.4/crc-feild":              `line 2: no case matches "rfc5044/4.4/crc-feild"`,
		"rfc5044/4.4/crc-field, rfc5040/8.1.1": "line 1: it has two names",
		strings.Repeat("#", maxKnownSize+1):    "more than 1 MiB",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
