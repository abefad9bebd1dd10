/** What the integration tests share. */
@NullMarked
package io.reliableamqp.tests.support;

import org.jspecify.annotations.NullMarked;
