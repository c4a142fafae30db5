package awssim

import (
	"fmt"
	"net/http"
)

// apiError is an error as AWS reports it.
type apiError struct {
	status        int
	code, message string
}

func (e *apiError) Error() string { return e.code + ": " + e.message }

func fail(status int, code, format string, arguments ...any) *apiError {
	return &apiError{status, code, fmt.Sprintf(format, arguments...)}
}

func badRequest(code, format string, arguments ...any) error {
	return fail(http.StatusBadRequest, code, format, arguments...)
}

func notFound(code, format string, arguments ...any) error {
	return fail(http.StatusNotFound, code, format, arguments...)
}

func conflict(code, format string, arguments ...any) error {
	return fail(http.StatusConflict, code, format, arguments...)
}

// invalid reports a bad parameter with the service's own code.
func (r *request) invalid(format string, arguments ...any) error {
	return badRequest(r.service.invalidCode, format, arguments...)
}

// notSimulated refuses something that AWS can do and the simulator cannot.
func notSimulated(what string) error {
	return badRequest("NotSimulated", "The simulated AWS does not implement %s.", what)
}
