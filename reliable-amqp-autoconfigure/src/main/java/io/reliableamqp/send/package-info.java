/** Internal. How the application's sends reach the publisher: conversion, the template wrapper, and transactions. */
@NullMarked
package io.reliableamqp.send;

import org.jspecify.annotations.NullMarked;
