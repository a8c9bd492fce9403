package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	fileVariable = "WARREN_CONFIG"
	// fallbackFileVariable lists paths, of which the first that exists is read if no other is named.
	fallbackFileVariable = "WARREN_FALLBACK_CONFIG"

	mainFileVariable     = "RABBITMQ_CONFIG_FILE"
	moreFilesVariable    = "RABBITMQ_CONFIG_FILES"
	advancedFileVariable = "RABBITMQ_ADVANCED_CONFIG_FILE"
	variableFileVariable = "RABBITMQ_CONF_ENV_FILE"

	variableFileName  = "rabbitmq-env.conf"
	ignoreAdvancedKey = "ignore_advanced_config"
)

// locate finds every file that RabbitMQ would have taken settings from. It reads
// the file of variables, which may name the others.
func (l *loader) locate(named string) error {
	path, err := l.mainPath(named)
	if err != nil {
		return err
	}
	if variables := l.companions(path, variableFileVariable, variableFileName); len(variables) > 0 {
		if err = l.readVariables(variables[0]); err != nil {
			return err
		}
		if path, err = l.mainPath(named); err != nil {
			return err
		}
	}
	if other := l.environment[mainFileVariable]; other != "" && path != other && path != other+".conf" {
		l.warn(fmt.Sprintf("%s is ignored, as %s is named instead", mainFileVariable, path))
	}
	l.erlangFiles = l.companions(path, advancedFileVariable, "advanced.config", "rabbitmq.config")
	if err = l.readPlugins(l.companions(path, pluginsFileVariable, "enabled_plugins")); err != nil {
		return err
	}
	if path != "" {
		if l.config.Files, err = filesAt(path); err != nil {
			return err
		}
		if len(l.config.Files) == 0 {
			l.warn(path + " has no *.conf file")
		}
	}
	return l.locateMore()
}

// mainPath returns the file or the directory to read, or nothing.
func (l *loader) mainPath(named string) (string, error) {
	if named = cmp.Or(named, l.environment[fileVariable]); named != "" {
		return named, nil
	}
	stem := l.environment[mainFileVariable]
	if stem == "" {
		return firstThatExists(filepath.SplitList(l.environment[fallbackFileVariable])...), nil
	}
	if path := firstThatExists(stem, stem+".config", stem+".conf"); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s names %s, which does not exist", mainFileVariable, stem)
}

// firstThatExists also takes a path that cannot be examined, so that reading it says why.
func firstThatExists(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

// companions returns the file that a variable names, and those with some names beside the main path, or in it.
func (l *loader) companions(main, variable string, names ...string) (paths []string) {
	if path := l.environment[variable]; path != "" && firstThatExists(path) == "" {
		l.fail("%s names %s, which does not exist", variable, path)
	} else if path != "" {
		paths = append(paths, path)
	}
	info, err := os.Stat(main)
	if err != nil {
		return paths // There is no main path, or reading it will fail.
	}
	if !info.IsDir() {
		main = filepath.Dir(main)
	}
	for _, name := range names {
		if path := firstThatExists(filepath.Join(main, name)); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// locateMore adds the files of RABBITMQ_CONFIG_FILES, which is a directory or a pattern.
func (l *loader) locateMore() error {
	more := l.environment[moreFilesVariable]
	if more == "" {
		return nil
	}
	files, err := confFiles(more)
	if err != nil {
		files, _ = filepath.Glob(more) // A malformed pattern matches nothing.
	}
	if err != nil && len(files) == 0 {
		return fmt.Errorf("%s: %w", moreFilesVariable, err)
	}
	for _, file := range files {
		if !slices.Contains(l.config.Files, file) {
			l.config.Files = append(l.config.Files, file)
		}
	}
	return nil
}

// filesAt returns a file or a directory's *.conf files, and then those of the conf.d there.
func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	files, dir := []string{path}, filepath.Dir(path)
	if info.IsDir() {
		if files, err = confFiles(path); err != nil {
			return nil, err
		}
		dir = path
	}
	more, err := confFiles(filepath.Join(dir, "conf.d"))
	if errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	return append(files, more...), err
}

func confFiles(dir string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && filepath.Ext(name) == ".conf" && name[0] != '.' && name != variableFileName {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files, err
}

var (
	erlangComment = regexp.MustCompile(`%[^\r\n]*`)
	// noErlangSettings is a list in which no application has any.
	noErlangSettings = regexp.MustCompile(`^\s*(?:\[\s*(?:\{\s*\w+\s*,\s*\[\s*\]\s*\}\s*,?\s*)*\]\s*\.?\s*)?$`)
)

// checkErlangFiles stops the boot for settings in Erlang's terms, as any of them could be what protects the broker.
func (l *loader) checkErlangFiles() {
	for _, path := range l.erlangFiles {
		content, err := readText(path)
		switch {
		case l.config.ignoreAdvanced:
			l.warn(fmt.Sprintf("%s is ignored, as %s is set", path, ignoreAdvancedKey))
		case err != nil:
			l.fail("%w", err)
		case !noErlangSettings.MatchString(erlangComment.ReplaceAllString(content, "")):
			l.fail("%s has settings, and Warren does not read Erlang terms: put those that you need in rabbitmq.conf, "+
				"and then remove the file or set WARREN_IGNORE_ADVANCED_CONFIG=true", path)
		}
	}
}
