// Package manual has the tests that hold for every Markdown file of the project.
package manual
