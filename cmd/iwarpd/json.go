package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

const (
	jsonFlag = "json"
	// jsonPrinted is the annotation of a command that has printed its document.
	jsonPrinted = "json-printed"
)

// addJSONFlag gives a command --json. If the command then fails without having called
// [printJSON], its document is one that has only the error.
func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool(jsonFlag, false, "print one JSON document on standard output")
}

// printJSON prints a command's one document, which must encode as an object, and returns failure.
// A failure that has a message goes into the document as "error".
func printJSON(cmd *cobra.Command, document any, failure error) error {
	encoded, err := json.Marshal(document)
	if err != nil {
		return errors.Join(failure, err)
	}
	if failure != nil && failure.Error() != "" {
		message, _ := json.Marshal(failure.Error()) // a string always encodes
		if encoded = bytes.TrimSuffix(encoded, []byte("}")); len(encoded) > len("{") {
			encoded = append(encoded, ',')
		}
		encoded = fmt.Appendf(encoded, `"error":%s}`, message)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, encoded, "", "  "); err != nil {
		return errors.Join(failure, err)
	}
	markJSONPrinted(cmd)
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), escapeInvisible(indented.String())); err != nil {
		return err
	}
	return failure
}

// markJSONPrinted is for a command that streams its document itself.
func markJSONPrinted(cmd *cobra.Command) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[jsonPrinted] = "true"
}

// escapeInvisible escapes the characters that JSON allows in a string, but a terminal obeys.
func escapeInvisible(document string) string {
	var escaped strings.Builder
	for _, r := range document {
		if r == '\n' || unicode.IsPrint(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

// printFailureAsJSON looks for --json in args itself, because parsing stops at the first error.
func printFailureAsJSON(cmd *cobra.Command, args []string, failure error) {
	if cmd.HasParent() && cmd.Flags().Lookup(jsonFlag) == nil || cmd.Annotations[jsonPrinted] != "" {
		return
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	wanted := false
	for _, arg := range args {
		if name, value, hasValue := strings.Cut(arg, "="); name == "--"+jsonFlag {
			on, _ := strconv.ParseBool(value) // a bad value is off
			wanted = on || !hasValue
		}
	}
	if wanted {
		_ = printJSON(cmd, struct{}{}, failure) // the failure has been reported
	}
}
