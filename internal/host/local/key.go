package local

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"mcpgate/internal/identity"
)

// keys are what the stack keeps in Secrets Manager. Here each is a private file in the data directory.
type keys struct{ encryption, seal, adminToken string }

func loadKeys(dir, adminToken string) (k keys, err error) {
	if adminToken = strings.TrimSpace(adminToken); adminToken != "" {
		if err := identity.CheckKey(adminToken); err != nil {
			return k, fmt.Errorf("MCPGATE_ADMIN_TOKEN: %w", err)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return k, fmt.Errorf("make the data directory: %w", err)
	}
	var encryptionErr, sealErr error
	k.encryption, encryptionErr = readOrMake(filepath.Join(dir, "encryption.key"))
	k.seal, sealErr = readOrMake(filepath.Join(dir, "seal.key"))
	if k.adminToken = adminToken; adminToken == "" {
		k.adminToken, err = readOrMake(filepath.Join(dir, "admin.token"))
	}
	return k, cmp.Or(encryptionErr, sealErr, err)
}

// readOrMake gives every process that starts on one directory the same key.
func readOrMake(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A link fails if the name is taken, and never shows a half-written file.
		if err = publish(path, []byte(rand.Text()+rand.Text()+"\n"), os.Link); err == nil || errors.Is(err, fs.ErrExist) {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", err
	}
	key := strings.TrimSpace(string(data))
	if key == "" {
		return "", fmt.Errorf("%s is empty; restore it from a backup", path)
	}
	return key, nil
}

// publish writes data to a private file, which place then gives its name.
func publish(path string, data []byte, place func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return place(file.Name(), path)
}
