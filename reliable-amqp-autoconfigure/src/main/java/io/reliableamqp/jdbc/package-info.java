/** Internal. The outbox and the inbox, in the application's database. */
@NullMarked
package io.reliableamqp.jdbc;

import org.jspecify.annotations.NullMarked;
