/** What the integration tests share. */
@NullMarked
package io.reliableamqp.tests;

import org.jspecify.annotations.NullMarked;
