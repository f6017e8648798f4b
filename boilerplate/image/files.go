package image

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
)

// File is one entry of an image's file system. It belongs to root and has no time, so that builds repeat.
type File struct {
	header  tar.Header
	content []byte
	source  string
}

// Folder returns a directory.
func Folder(path string, mode int64) File {
	return File{header: tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: mode}}
}

// Link returns a symbolic link.
func Link(path, target string) File {
	return File{header: tar.Header{Typeflag: tar.TypeSymlink, Name: path, Linkname: target, Mode: 0o777}}
}

// Text returns a regular file.
func Text(path string, mode int64, content string) File {
	return File{header: tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode}, content: []byte(content)}
}

// Program returns an executable copy of a file of this machine, which is read when the image is written.
func Program(path, source string) File {
	return File{header: tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o755}, source: source}
}

func (f File) write(layer *tar.Writer) (err error) {
	if f.source != "" {
		if f.content, err = os.ReadFile(f.source); err != nil {
			return err
		}
	}
	f.header.Size = int64(len(f.content))
	if err := layer.WriteHeader(&f.header); err != nil {
		return err
	}
	_, err = layer.Write(f.content)
	return err
}

func writeFiles(out io.Writer, files []File) error {
	layer := tar.NewWriter(out)
	for _, file := range files {
		if err := file.write(layer); err != nil {
			return fmt.Errorf("adding /%s: %w", file.header.Name, err)
		}
	}
	return layer.Close()
}
