//go:build man

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// Only the packaging builds this command, so that the program itself carries no Markdown converter.
func init() {
	register(func() *cobra.Command {
		return &cobra.Command{
			Use: "man DIR", Short: "Write the manual pages", Hidden: true, Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				root := cmd.Root()
				root.DisableAutoGenTag = true
				return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "iwarp", Manual: "iWARP tools"}, args[0])
			},
		}
	})
}
