// SPDX-License-Identifier: BSD-3-Clause

// Go's own server, which reports what it understood of each hello and request. The argument is a
// file of settings from world.py.
package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"strconv"
	"strings"
)

type reply struct {
	Status              int
	Header, Value, Body string
}

var settings struct {
	Addresses                 []string
	Certificate, Key, Reports string
	Replies                   map[string]reply
}

var reports *os.File

// A Go program reads JSON into a struct, which takes keys in any case and merges repeated ones.
// This one serves for every level of a body.
type object struct {
	Model              any      `json:"model,omitempty"`
	Models             any      `json:"models,omitempty"`
	Type               any      `json:"type,omitempty"`
	ID                 any      `json:"id,omitempty"`
	Enabled            any      `json:"enabled,omitempty"`
	URL                any      `json:"url,omitempty"`
	ImageURL           any      `json:"image_url,omitempty"`
	FileURL            any      `json:"file_url,omitempty"`
	FileID             any      `json:"file_id,omitempty"`
	FileData           any      `json:"fileData,omitempty"`
	WebSearchOptions   any      `json:"web_search_options,omitempty"`
	MCPServers         any      `json:"mcp_servers,omitempty"`
	Container          any      `json:"container,omitempty"`
	GoogleSearch       any      `json:"googleSearch,omitempty"`
	URLContext         any      `json:"urlContext,omitempty"`
	CodeExecution      any      `json:"codeExecution,omitempty"`
	PreviousResponseID any      `json:"previous_response_id,omitempty"`
	Conversation       any      `json:"conversation,omitempty"`
	CachedContent      any      `json:"cachedContent,omitempty"`
	Preset             any      `json:"preset,omitempty"`
	MadeUp             any      `json:"made_up,omitempty"`
	Operation          any      `json:"operation,omitempty"`
	Source             *object  `json:"source,omitempty"`
	File               *object  `json:"file,omitempty"`
	Tools              []object `json:"tools,omitempty"`
	Plugins            []object `json:"plugins,omitempty"`
	Messages           []object `json:"messages,omitempty"`
	Content            []object `json:"content,omitempty"`
	Input              []object `json:"input,omitempty"`
	Contents           []object `json:"contents,omitempty"`
	Parts              []object `json:"parts,omitempty"`
}

// A Decoder stops after the first value, and goes on past a member of the wrong type.
func parse(body []byte) *object {
	var value object
	err := json.NewDecoder(bytes.NewReader(body)).Decode(&value)
	if _, mistyped := err.(*json.UnmarshalTypeError); err != nil && !mistyped {
		return nil
	}
	return &value
}

// A report's strings have one character for each byte.
func latin1(text string) string {
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

func pairs(header http.Header) [][]string {
	list := [][]string{}
	for name, values := range header {
		for _, value := range values {
			list = append(list, []string{name, latin1(value)})
		}
	}
	return list
}

// As ServeMux cleans a path.
func clean(name string) string {
	cleaned := path.Clean("/" + name)
	if strings.HasSuffix(name, "/") && cleaned != "/" {
		cleaned += "/"
	}
	return cleaned
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type listener struct {
	address string
	port    int
}

func (l listener) report(remote string, fields map[string]any) {
	fields["address"], fields["port"] = l.address, l.port
	fields["peer"] = must(strconv.Atoi(remote[strings.LastIndex(remote, ":")+1:]))
	must(reports.Write(append(must(json.Marshal(fields)), '\n')))
}

func (l listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// HTTP/2's preface in the clear, which Go hands over as if it were a request.
	if r.Method == "PRI" && r.ProtoMajor == 2 && r.TLS == nil {
		panic(http.ErrAbortHandler)
	}
	body, err := io.ReadAll(r.Body)
	sni := ""
	if r.TLS != nil {
		sni = r.TLS.ServerName
	}
	l.report(r.RemoteAddr, map[string]any{
		"version": r.Proto, "tls": r.TLS != nil, "sni": latin1(sni),
		"hosts": []string{latin1(r.Host)}, "method": r.Method, "target": latin1(r.RequestURI),
		"paths":   []string{latin1(r.URL.Path), latin1(clean(r.URL.Path))},
		"headers": pairs(r.Header), "trailers": pairs(r.Trailer),
		"body": latin1(string(body)), "whole": err == nil, "json": parse(body),
	})
	answer, found := settings.Replies[clean(r.URL.Path)]
	if !found {
		answer = reply{200, "Content-Type", "text/plain", "ok"}
	}
	w.Header().Set(answer.Header, answer.Value)
	w.WriteHeader(answer.Status)
	io.WriteString(w, answer.Body)
}

func (l listener) serve() error {
	server := http.Server{Addr: net.JoinHostPort(l.address, strconv.Itoa(l.port)), Handler: l,
		ErrorLog: log.New(io.Discard, "", 0)}
	if l.port%1000 != 443 {
		return server.ListenAndServe()
	}
	server.TLSConfig = &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			l.report(hello.Conn.RemoteAddr().String(),
				map[string]any{"hello": latin1(hello.ServerName)})
			return nil, nil
		}}
	if l.port == 8443 { // an empty table turns HTTP/2 off
		server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){}
	}
	return server.ListenAndServeTLS(settings.Certificate, settings.Key)
}

func main() {
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[1])), &settings))
	reports = must(os.OpenFile(settings.Reports, os.O_WRONLY|os.O_APPEND, 0))
	failed := make(chan error)
	for _, address := range settings.Addresses {
		for _, port := range []int{80, 8080, 443, 8443} {
			go func(l listener) { failed <- l.serve() }(listener{address, port})
		}
	}
	log.Fatal(<-failed)
}
