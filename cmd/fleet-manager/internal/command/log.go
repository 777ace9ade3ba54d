package command

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/logging"
	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
)

// logged makes cmd a command whose output is a log on stdout. If run fails, the
// last line is an ERROR with the given message.
func (a *app) logged(cmd *cobra.Command, failure string, run func(*cobra.Command, slog.Handler) error) *cobra.Command {
	levelName, format := "info", "auto"
	choiceFlag(cmd, &levelName, "log-level", "least level to log", "debug", "info", "warn", "error")
	choiceFlag(cmd, &format, "log-format", "auto is text on a terminal, else JSON", "auto", "json", "text")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var level slog.Level
		if err := level.UnmarshalText([]byte(levelName)); err != nil {
			return err
		}
		handler := logging.JSON(a.Stdout, level)
		if format == "text" || format == "auto" && terminal.Is(a.Stdout) {
			handler = logging.Text(a.Stdout, level)
		}
		if err := run(cmd, handler); err != nil {
			slog.New(handler).Error(failure, "error", err.Error())
			return errReported
		}
		return nil
	}
	return cmd
}
